// The tools that work on the labels themselves, the chosen label's figures, and a batch's cases.
import { moveCursor, presets } from "./actions.js";
import { afterEdits, call, edit, newestOnly, store, toast } from "./store.js";

const FIGURES_REST_MS = 400;

export const CT_LEVELS = { Bone: [200, null], Lung: [null, -400] };
export const SIZED_STEPS = [
  { step: "smooth", title: "Smooth", tip: "Remove bumps and dents of about this size" },
  { step: "grow", title: "Grow", tip: "Add this much to the surface" },
  { step: "shrink", title: "Shrink", tip: "Take this much off the surface" },
  { step: "hollow", title: "Hollow", tip: "Leave a wall this thick, with a drain hole at the bottom" },
];
export const HINTS = {
  wire: "Click along an edge. Click the first point, or press Enter, to close the contour.",
  pen: "The pen labels exactly what it covers.",
  threshold: "Set the range until the tint covers the object, then press Apply.",
  keep: "Click the piece to keep, in a slice or on the surface.",
  drop: "Click a piece to remove it, in a slice or on the surface.",
  scissors: "On the surface, draw round what to cut away. Press Esc to turn the view again.",
};

async function run(action, parameters) {
  const told = await edit(action, { value: store.label, ...parameters });
  if (typeof told === "string") toast(told);
  return told;
}

export const toggleTool = (name) => (store.tool = store.tool === name ? "brush" : name);
export const clean = (step) => run("clean", { step, size: store.size });
export const isPicking = () => ["keep", "drop"].includes(store.tool);

export async function pickPiece(index) {
  const told = await edit("pick_piece", { index, keep: store.tool === "keep" });
  if (told) toast(told);
}

export async function fillBetween() {
  const next = (await run("fill_between"))?.next;
  if (!next) return;
  moveCursor(store.cursor.with(...next));
  toast(`Filled. ${store.image.planes[next[0]].name} slice ${next[1] + 1} is the least certain. Correct it, and fill again.`);
}

export function valueRange() {
  const [level, width] = presets()["Full range"] ?? presets().Original;
  return [level - width / 2, level + width / 2];
}

export function openThreshold() {
  store.limits ??= store.image.isCt ? [...CT_LEVELS.Bone] : [Number(store.window[0].toPrecision(3)), null];
  store.usesStrokes = store.status.hasResult && !store.status.hasMask;
  toggleTool("threshold");
}

// An end that is empty, or at the end of its slider, is open.
export function setLimit(end, value, isSlider = false) {
  const isOpen = !Number.isFinite(value) || (isSlider && Math.abs(value - valueRange()[end]) < 1e-6 * Math.abs(value || 1));
  store.limits = store.limits.with(end, isOpen ? null : isSlider ? Number(value.toPrecision(3)) : value);
}

export const levelName = () => (store.image.isCt && Object.keys(CT_LEVELS).find((name) => `${CT_LEVELS[name]}` === `${store.limits}`)) || null;

export async function applyThreshold() {
  const level = levelName()?.toLowerCase() ?? store.limits;
  const told = await run("threshold", { channel: store.channel, level, strokes: store.usesStrokes });
  if (told === null && store.tool === "threshold") store.tool = "navigate";
}

// The lasso is drawn over the 3D pane, in its pixels, and sent in halves of its height from its middle.
export function startLasso(event) {
  event.currentTarget.setPointerCapture(event.pointerId);
  store.lasso = [[event.offsetX, event.offsetY]];
}

export const extendLasso = ({ offsetX, offsetY }) => store.lasso?.push([offsetX, offsetY]);

export async function closeLasso({ currentTarget }) {
  const points = store.lasso;
  store.lasso = null;
  if (!(points?.length > 2)) return;
  const { width, height } = currentTarget.getBoundingClientRect();
  const lasso = points.map(([x, y]) => [(2 * x - width) / height, (height - 2 * y) / height]);
  const { position, focalPoint, viewUp, viewAngle } = trame.refs.volseg_scene.getCamera();
  await run("scissors", { position: [...position], focus: [...focalPoint], up: [...viewUp], angle: viewAngle, lasso });
}

export async function nextCase() {
  if (!store.status.case || store.isSaving) return;
  store.isSaving = true;
  document.activeElement.blur();
  await afterEdits();
  await call("next_case");
  store.isSaving = false;
}

export function startTools() {
  let timer;
  const asked = () => `${store.label} ${store.channel} ${store.status.revision} ${store.status.cutRevision}`;
  const measure = newestOnly(async () => {
    const key = asked();
    const rows = (await call("figures", { value: store.label, channel: store.channel })) ?? [];
    store.figures = { rows, isStale: key !== asked() };
  });
  const measureSoon = () => {
    store.figures.isStale = true;
    clearTimeout(timer);
    if (store.status.revision === store.status.cutRevision) timer = setTimeout(measure, FIGURES_REST_MS);
  };
  Vue.watch(asked, measureSoon, { immediate: true });
  Vue.watch(() => store.channel, () => ((store.limits = null), store.tool === "threshold" && toggleTool("threshold")));
  Vue.watch(() => store.status.identity, () => location.reload());
}
