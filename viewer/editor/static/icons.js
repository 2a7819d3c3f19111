// Outlines on a 24 by 24 grid.
export const ICONS = {
  brush: "M20 4l-9 10M11 14c-3-1-4 2-4 3s-1 3-3 3c4 2 9 0 8-5z",
  eraser: "M9 20l-5-5L15 4l6 6-10 10zM9 10l6 6M9 20h11",
  wire: "M6 17c-3-7 3-13 9-12s7 9 1 13M4 17h4v4H4zM14 16h4v4h-4z",
  navigate: "M12 3v6M12 15v6M3 12h6M15 12h6",
  undo: "M9 5L4 10l5 5M4 10h10a5 5 0 010 10h-3",
  redo: "M15 5l5 5-5 5M20 10H10a5 5 0 000 10h3",
  save: "M12 4v11M7 10l5 5 5-5M5 20h14",
  add: "M12 5v14M5 12h14",
  remove: "M7 7l10 10M17 7L7 17",
  rename: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  target: "M12 5a7 7 0 100 14 7 7 0 000-14zM12 2v5M12 17v5M2 12h5M17 12h5",
  help: "M9 9a3 3 0 115 2c-1 1-2 1-2 3M12 18v.1",
  enlarge: "M14 5h5v5M19 5l-6 6M10 19H5v-5M5 19l6-6",
  shrink: "M13 6v5h5M13 11l6-6M11 18v-5H6M11 13l-6 6",
  fit: "M5 9V5h4M15 5h4v4M19 15v4h-4M9 19H5v-4",
};
