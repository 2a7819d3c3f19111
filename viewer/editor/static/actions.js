// What the buttons and keys do.
import { afterEdits, call, clamp, edit, newestOnly, store, toast } from "./store.js";
import { isPicking, pickPiece } from "./tools.js";

const CROSSHAIR_REST_MS = 300;

export const TOOLS = [
  { name: "brush", title: "Brush", key: "B" },
  { name: "pen", title: "Pen", key: "P" },
  { name: "eraser", title: "Eraser", key: "E" },
  { name: "wire", title: "Live-wire", key: "L" },
  { name: "navigate", title: "Crosshair", key: "C" },
];

export const drawnOn = (axis) => store.status.drawn.filter(([along]) => along === axis).map(([, index]) => index);
export const removeLabel = (label) => edit("remove_label", { value: label.value });
// For buttons that change the list: a double-click's second half would land on another row.
export const once = (event, action) => event.detail < 2 && action();
export const presets = () => store.image.presets[store.channel];
export const presetName = () => Object.keys(presets()).find((name) => `${presets()[name]}` === `${store.window}`) ?? "";
export const choosePreset = (name) => (store.window = [...presets()[name]]);
export const enlarge = (pane) => (store.enlarged = store.enlarged === pane ? null : pane);
export const fitSurface = () => trame.refs.volseg_scene.resetCamera();

export function brushRange() {
  const { shape, spacing } = store.image;
  const axes = shape[0] > 1 ? [0, 1, 2] : [1, 2];
  return [Math.min(...axes.map((axis) => spacing[axis])), Math.max(...axes.map((axis) => shape[axis] * spacing[axis])) / 4];
}

export function setDiameter(diameter) {
  if (diameter > 0) store.diameter = Number(clamp(diameter, ...brushRange()).toPrecision(2));
}

export function setWindow(level, width) {
  if (Number.isFinite(level) && Number.isFinite(width) && width > 0) store.window = [level, width];
}

export function moveCursor(index) {
  store.cursor = index.map((along, axis) => clamp(Math.round(along), 0, store.image.shape[axis] - 1));
}

// Goes to the stroke, so that it is never undone or redone out of sight.
async function retrace(action) {
  const place = await edit(action);
  if (place) moveCursor(store.cursor.with(...place));
}

export const undo = () => store.panes.some((pane) => pane.wire.takeBack()) || retrace("undo");
export const redo = () => retrace("redo");

export function goToDrawn({ axis, index }, direction) {
  const next = direction > 0 ? drawnOn(axis).find((at) => at > index) : drawnOn(axis).findLast((at) => at < index);
  if (next !== undefined) moveCursor(store.cursor.with(axis, next));
}

// The 3D pane reports a click after a drag too, which must not move the crosshair.
let surfacePress = null;
let wasSurfaceDragged = false;
export const pressSurface = (event) => (surfacePress = event);
export const releaseSurface = ({ x, y }) => (wasSurfaceDragged = Math.hypot(x - surfacePress?.x, y - surfacePress?.y) > 3);

export function pickSurface(hit) {
  if (!hit || wasSurfaceDragged) return;
  const [x, y, z] = hit.worldPosition;
  const index = store.image.indexFromWorld.map((row) => row[0] * x + row[1] * y + row[2] * z + row[3]);
  if (isPicking()) return pickPiece(index);
  moveCursor(index);
  store.panes.forEach((pane) => pane.revealCursor());
}

export function chooseLabel(label) {
  if (!label) return;
  store.label = label.value;
  if (!["wire", "pen", "threshold", "scissors"].includes(store.tool)) store.tool = "brush";
}

// From an object to the background, and back to that object.
let lastObject = null;
export function swapLabel() {
  const { labels } = store.status;
  const background = labels.at(-1);
  if (store.label === background.value) return chooseLabel(labels.find(({ value }) => value === lastObject) ?? labels[0]);
  lastObject = store.label;
  chooseLabel(background);
}

export async function addLabel() {
  const value = await edit("add_label");
  if (value === undefined) return;
  chooseLabel({ value });
  store.renaming = value;
}

export function changeLabel({ value }, changes) {
  if ("name" in changes && store.renaming === value) store.renaming = null;
  return edit("change_label", { value, ...changes });
}

export function focusName(input) {
  if (input && document.activeElement !== input) Vue.nextTick(() => (input.focus(), input.select()));
}

// Each press goes on to the next place, until the cut changes.
export async function suggest() {
  if (store.status.hasMask) return;
  const { cutRevision } = store.status;
  const earlier = store.suggestion?.cutRevision === cutRevision ? store.suggestion : null;
  const places = earlier?.places ?? (await call("suggest"));
  if (!places) return;
  if (!places.length) return toast("No place is in much doubt.");
  const rank = earlier ? (earlier.rank + 1) % places.length : 0;
  store.suggestion = { cutRevision, places, rank, ...places[rank] };
  moveCursor(places[rank].index);
  store.panes.forEach((pane) => pane.revealCursor());
  toast(`About ${places[rank].size} is in doubt at the ring (${rank + 1} of ${places.length}). Paint it with the right label.`);
}

export const save = newestOnly(async () => {
  Object.assign(store, { isSaving: true, toast: null });
  document.activeElement.blur(); // Sends a name that is still being typed.
  await Promise.all(store.panes.map((pane) => pane.wire.clicks));
  await afterEdits();
  const told = await call("save");
  store.isSaving = false;
  const refusal = store.toast?.isError ? `${store.toast.text} ` : "";
  if (told) toast(refusal + told, !!refusal);
});

// The server's camera is taken once each time that it changes, as soon as there is a scene to apply it to.
let aim = null;
export function aimAtSurface() {
  const camera = trame.state.get("volseg_camera");
  if (!camera || JSON.stringify(camera) === aim) return;
  aim = JSON.stringify(camera);
  trame.refs.volseg_scene.setCamera(camera);
}

export const readProbe = newestOnly(async () => {
  const index = store.hovered?.voxelUnderPointer();
  store.probe = (index && (await call("probe", { index, channel: store.channel }))) || "";
});

export function start() {
  moveCursor(store.image.start);
  if (store.image.isDenselyMarked) store.seedOpacity = 0.25;
  setDiameter(brushRange()[1] / 12);
  Vue.watch(() => store.channel, () => choosePreset(Object.keys(presets())[0]), { immediate: true });
  Vue.watch(
    () => store.status.labels,
    (labels) => labels.some(({ value }) => value === store.label) || (store.label = labels[0].value),
    { immediate: true },
  );
  const revealChosen = () => document.querySelector(".labels .chosen")?.scrollIntoView({ block: "nearest" });
  Vue.watch(() => `${store.label} ${store.status.labels.length} ${store.status.hasResult}`, revealChosen, { flush: "post" });
  addEventListener("beforeunload", () => document.activeElement.blur());
  Vue.watch(() => store.status.revision, () => (store.suggestion = null));
  if (store.image.planes.length > 1) followCursorIn3d();
}

// Redrawing the surface can be slow, so its crosshair waits for scrolling to pause.
function followCursorIn3d() {
  let timer;
  const send = () => trame.trigger("volseg_crosshair", [[...store.cursor]]);
  Vue.watch(() => `${store.cursor}`, () => (clearTimeout(timer), (timer = setTimeout(send, CROSSHAIR_REST_MS))), { immediate: true });
}
