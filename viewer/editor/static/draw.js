// Paints a pane's canvas.
import { colourOf, store } from "./store.js";

const RESULT_OPACITY = 0.12;
const WITHIN_OPACITY = 0.65;
const RULER_PIXELS = 90;

const seedLayer = document.createElement("canvas");

// Each line is a flat list of row, column, row, column...
export function pathOf(lines) {
  const path = new Path2D();
  for (const line of lines) {
    path.moveTo(line[1], line[0]);
    for (let at = 0; at < line.length; at += 2) path.lineTo(line[at + 1], line[at]);
  }
  return path;
}

function cleared(canvas, [height, width]) {
  const pixels = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.lineCap = context.lineJoin = "round";
  return context;
}

function screenFromSlice(pane) {
  const [top, left] = pane.toScreen([0, 0]);
  const [down, across] = pane.spacing.map((step) => step * pane.scale);
  return new DOMMatrix([across, 0, 0, down, left, top]);
}

// Paths are moved, not the context, so that lines keep their width on pixels that are not square.
function moved(path, matrix) {
  const result = new Path2D();
  result.addPath(path, matrix);
  return result;
}

function stroke(context, path, strokeStyle, lineWidth) {
  Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
}

function circle([down, across], radius) {
  const path = new Path2D();
  path.arc(across, down, radius, 0, 2 * Math.PI);
  return path;
}

function strokeWithHalo(context, path, colour, width) {
  stroke(context, path, "#000a", width + 2);
  stroke(context, path, colour, width);
}

function drawPicture(context, picture, matrix) {
  context.save();
  context.setTransform(context.getTransform().multiply(matrix));
  context.drawImage(picture, -0.5, -0.5);
  context.restore();
}

// The pixels that the threshold would take.
function drawWithin(context, pane, matrix) {
  const layer = cleared(seedLayer, pane.size);
  drawPicture(layer, pane.slice.within, matrix);
  Object.assign(layer, { globalCompositeOperation: "source-in", fillStyle: colourOf(store.label) });
  layer.fillRect(0, 0, pane.size[1], pane.size[0]);
  context.globalAlpha = WITHIN_OPACITY;
  context.drawImage(seedLayer, 0, 0, pane.size[1], pane.size[0]);
  context.globalAlpha = 1;
}

function drawResult(context, pane, matrix) {
  for (const { value, path } of pane.slice.result) {
    const outline = moved(path, matrix);
    const globalAlpha = store.tool === "pen" ? 3 * RESULT_OPACITY : RESULT_OPACITY;
    Object.assign(context, { fillStyle: colourOf(value), globalAlpha }).fill(outline, "evenodd");
    context.globalAlpha = 1;
    stroke(context, outline, colourOf(value), 1.6);
  }
}

// Seeds get a layer of their own, so that the eraser can rub them out before the server answers.
function drawSeeds(context, pane, matrix) {
  const { seeds } = pane.slice;
  const strokes = pane.strokes.filter(({ index }) => index === pane.slice.index);
  if (!seeds.length && !strokes.length) return;
  const layer = cleared(seedLayer, pane.size);
  for (const { value, path } of seeds) {
    layer.fillStyle = colourOf(value);
    layer.fill(moved(path, matrix), "evenodd");
  }
  for (const { points, radius, value } of strokes) {
    layer.globalCompositeOperation = value ? "source-over" : "destination-out";
    const colour = value ? colourOf(value) : "#000";
    stroke(layer, moved(pathOf([points.flat()]), matrix), colour, 2 * radius * pane.scale);
    Object.assign(layer, { fillStyle: colour }).fill(circle(pane.toScreen(points[0]), radius * pane.scale));
  }
  context.globalAlpha = store.seedOpacity;
  context.drawImage(seedLayer, 0, 0, pane.size[1], pane.size[0]);
  context.globalAlpha = 1;
}

function drawRuler(context, pane) {
  const longest = RULER_PIXELS / pane.scale;
  const power = 10 ** Math.floor(Math.log10(longest));
  const length = power * [5, 2, 1].find((multiple) => multiple * power <= longest);
  const [bottom, right] = [pane.size[0] - 12.5, 12.5 + length * pane.scale];
  stroke(context, pathOf([[bottom - 4, 12.5, bottom, 12.5, bottom, right, bottom - 4, right]]), "#9aa6b5", 1);
  Object.assign(context, { fillStyle: "#9aa6b5", font: "11px system-ui, sans-serif" });
  context.fillText(`${Number(length.toPrecision(1))} ${store.image.unit}`, 17, bottom - 5);
}

function drawTool(context, pane, matrix) {
  const colour = store.tool === "eraser" ? "#fff" : colourOf(store.label);
  const { legs, loose, anchors } = pane.wire.isOpen ? pane.wire : { legs: [], anchors: [] };
  if (legs.length) strokeWithHalo(context, moved(pathOf([[...legs.flat(), ...loose].flat()]), matrix), colour, 2);
  anchors.forEach((anchor, rank) => strokeWithHalo(context, circle(pane.toScreen(anchor), rank ? 2 : 6), "#fff", 1.5));
  if (pane.pointer && ["brush", "pen", "eraser"].includes(store.tool)) {
    strokeWithHalo(context, circle(pane.pointer, (store.diameter / 2) * pane.scale), colour, 1.2);
  }
}

export function drawPane(pane) {
  const context = cleared(pane.canvas, pane.size);
  const matrix = screenFromSlice(pane);
  drawPicture(context, pane.slice.picture, matrix);
  if (pane.detail?.pictureKey === pane.slice.pictureKey) {
    const [[top, left], [bottom, right]] = pane.detail.corners.map((corner) => pane.toScreen(corner));
    context.drawImage(pane.detail.picture, left, top, right - left, bottom - top);
  }
  drawRuler(context, pane);
  if (store.isPeeking) return;
  if (pane.slice.within) drawWithin(context, pane, matrix);
  if (store.shown.result) drawResult(context, pane, matrix);
  drawSeeds(context, pane, matrix);
  if (store.suggestion?.index[pane.axis] === pane.slice.index) {
    strokeWithHalo(context, circle(pane.toScreen(pane.pointOf(store.suggestion.index)), 18), "#fff", 2);
  }
  drawTool(context, pane, matrix);
}
