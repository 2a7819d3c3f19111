"""Puts the scene, the panel and the controls together on a new plotter."""

from collections.abc import Sequence

import pyvista

from volseg.errors import InputError
from volseg.viewer.cameras import Cameras
from volseg.viewer.contents import Item
from volseg.viewer.controls import Controls
from volseg.viewer.panel import Panel
from volseg.viewer.scene import Scene


def assemble(
    items: Sequence[Item],
    reference: Item | None,
    camera: int | str | None,
    size: Sequence[int],
    on_screen: bool,
    with_help: bool,
    grey: bool,
) -> Scene:
    title = f"{', '.join(item.name for item in items)} - volseg"
    plotter = pyvista.Plotter(off_screen=not on_screen, window_size=list(size), title=title, notebook=False)
    # Multisampling would slow software rendering several times over, and spoil transparency.
    plotter.render_window.SetMultiSamples(0)
    plotter.renderer.UseFXAAOn()
    anatomical = any(item.is_anatomical for item in items)
    scene = Scene(plotter, anatomical, oriented=anatomical and all(item.may_be_oriented for item in items))
    scene.add_items(items)
    if not scene.layers:
        raise InputError("There is nothing to show: every voxel of the labels is 0.")
    if grey:
        scene.paint_grey()
    panel = Panel(scene)
    if reference is not None:
        if reference.mesh is None:
            raise InputError(f"The reference {reference.name} has no surface. Give a mesh or a label image.")
        table = scene.colour_by_distance(reference.mesh, reference.name)
        panel.add_colour_bar(table, "Distance to the reference" + (" (mm)" if scene.anatomical else ""))
    Controls(scene, panel)
    if not with_help:
        panel.help = ()
    scene.look_from_start()
    if camera is not None:
        if not scene.layers_of(Cameras):
            raise InputError(
                "There is no camera to look through. Give a folder of calibrated photographs too."
            )
        scene.look_through(scene.layers_of(Cameras)[0].find(camera))
    return scene
