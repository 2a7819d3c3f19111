name: volseg
display_name: volseg
contributions:
  commands:
    - {id: volseg.panel, title: Segment, python_name: "volseg.viewer.napari.panel:Panel"}
    - {id: volseg.read, title: Open with volseg, python_name: "volseg.viewer.napari.files:reader_for"}
    - {id: volseg.demo, title: Demo head, python_name: "volseg.viewer.napari.files:read_demo"}
    - {id: volseg.write_labels, title: Save labels, python_name: "volseg.viewer.napari.files:save_labels"}
    - {id: volseg.write_surface, title: Save a surface, python_name: "volseg.viewer.napari.files:save_surface"}
  widgets:
    - {command: volseg.panel, display_name: Segment}
  sample_data:
    - {command: volseg.demo, key: head, display_name: Head MRI with strokes}
  readers:
    - command: volseg.read
      accepts_directories: true
      filename_patterns: [
        "*.dcm", "*.ima", "*.zip", "*.nii", "*.nii.gz", "*.hdr", "*.img", "*.hdr.gz", "*.img.gz", "*.nrrd", "*.nhdr",
        "*.mha", "*.mhd", "*.tif", "*.tiff", "*.h5", "*.hdf5", "*.raw",
        "*.json", "*.fcsv", "*.stl", "*.ply", "*.obj", "*.vtp", "*.glb", "*.3mf",
      ]
  writers:
    - command: volseg.write_labels
      display_name: labels in the scan's place
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii, .nrrd, .seg.nrrd, .mha, .mhd, .dcm, .zarr, .stl, .ply, .obj, .vtp, .glb, .3mf]
    - command: volseg.write_surface
      display_name: surface in the scan's place
      layer_types: [surface]
      filename_extensions: [.stl, .ply, .obj, .vtp, .glb, .3mf]
