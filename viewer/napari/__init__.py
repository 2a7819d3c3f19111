"""The napari plug-in. napari imports this as it starts, so the parts load only when they are used."""
