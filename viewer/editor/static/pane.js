// One slice on a canvas: where it lies on the screen, and keeping it up with the server.
// A point is [row, column] of the slice, with pixel centres at whole numbers.
import { moveCursor } from "./actions.js";
import { drawPane, pathOf } from "./draw.js";
import { listen } from "./pointer.js";
import { call, clamp, edit, newestOnly, store } from "./store.js";
import { Wire } from "./wire.js";

const FIT_SHARE = 0.94;
const MAX_ZOOM = 64;
const DETAIL_DELAY_MS = 200;

const pictureKeyOf = (index) => `${index} ${store.channel} ${store.window}`;
const limits = () => (store.tool === "threshold" ? store.limits : null);
const sliceKeyOf = (index) => `${pictureKeyOf(index)} ${limits()} ${store.status.revision} ${store.status.cutRevision}`;

function unpack(outlines) {
  const toPath = (loops) => pathOf(loops.map((bytes) => new Float32Array(bytes.slice().buffer)));
  return outlines.map(([value, loops]) => ({ value, path: toPath(loops) }));
}

export class Pane {
  constructor(canvas, axis) {
    this.canvas = canvas;
    this.axis = axis;
    this.axes = [0, 1, 2].filter((other) => other !== axis);
    this.shape = this.axes.map((along) => store.image.shape[along]);
    this.spacing = this.axes.map((along) => store.image.spacing[along]);
    this.slice = null;
    this.ahead = null;
    this.detail = null;
    this.loadDetail = newestOnly(() => this.fetchDetail());
    this.strokes = []; // Drawn here until the server's seeds include them.
    this.pointer = null;
    this.wire = new Wire(this);
    store.panes[axis] = Vue.markRaw(this);
    this.fit();
    listen(this);
    new ResizeObserver(() => this.draw()).observe(canvas);
    Vue.watch(() => sliceKeyOf(this.index), newestOnly(() => this.load()), { immediate: true });
    const looks = ["shown", "seedOpacity", "isPeeking", "diameter", "tool", "label", "suggestion", "status"];
    Vue.watch(() => looks.map((name) => store[name]), () => this.redraw(), { deep: true });
    Vue.watch(() => `${store.cursor}`, () => this.placeCrosshair());
  }

  get index() {
    return store.cursor[this.axis];
  }

  get pictureKey() {
    return pictureKeyOf(this.index);
  }

  async load() {
    const { index, ahead } = this;
    const step = index - this.slice?.index;
    const loading = ahead?.key === sliceKeyOf(index) ? ahead.loading : this.fetch(index);
    // While scrolling, the next slice is on its way before it is asked for.
    const next = index + step;
    const isScrolling = Math.abs(step) === 1 && next >= 0 && next < store.image.shape[this.axis];
    this.ahead = isScrolling ? { key: sliceKeyOf(next), loading: this.fetch(next) } : null;
    this.slice = (await loading) ?? this.slice;
    this.draw();
  }

  async fetch(index) {
    const pictureKey = pictureKeyOf(index);
    const known = pictureKey === this.slice?.pictureKey ? this.slice.picture : null;
    const request = { axis: this.axis, index, channel: store.channel, window: known ? null : store.window, limits: limits() };
    const answer = await call("slice", request);
    if (!answer) return null;
    const picture = known ?? (await createImageBitmap(new Blob([answer.picture])));
    const within = answer.within && (await createImageBitmap(new Blob([answer.within])));
    return { ...answer, index, pictureKey, picture, within, seeds: unpack(answer.seeds), result: unpack(answer.result) };
  }

  // Of a large volume, a finer picture of what is on view.
  async fetchDetail() {
    const { axis, index, pictureKey } = this;
    const corners = [[0, 0], this.size].map((corner) => this.toPoint(corner));
    const answer = await call("detail", { axis, index, channel: store.channel, window: store.window, corners });
    this.detail = answer && { ...answer, pictureKey, picture: await createImageBitmap(new Blob([answer.picture])) };
    this.redraw();
  }

  async send(action, stroke) {
    const { index, points, radius, value } = stroke;
    const revision = await edit(action, { axis: this.axis, index, points, value, radius });
    stroke.revision = revision ?? 0;
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    if (!this.slice || !this.canvas.clientWidth) return;
    this.strokes = this.strokes.filter(({ revision }) => !(revision <= this.slice.revision));
    drawPane(this);
    const view = `${this.pictureKey} ${this.zoom} ${this.centre} ${this.size}`;
    if (store.image.hasDetail && view !== this.view) {
      this.view = view;
      clearTimeout(this.resting);
      this.resting = setTimeout(this.loadDetail, DETAIL_DELAY_MS);
    }
    this.placeCrosshair();
    const { index, revision, cutRevision } = this.slice;
    Object.assign(this.canvas.dataset, { index, revision, cutRevision });
  }

  // The crosshair is not on the canvas, so that scrolling one pane repaints no other.
  placeCrosshair() {
    const [down, across] = this.toScreen(this.pointOf(store.cursor)).map(Math.floor);
    this.canvas.parentElement.style.setProperty("--crosshair", `${across}px ${down}px`);
  }

  // Screen pixels to a millimetre.
  get scale() {
    const fits = this.size.map((length, along) => length / (this.shape[along] * this.spacing[along]));
    return this.zoom * FIT_SHARE * Math.min(...fits);
  }

  get size() {
    return [this.canvas.clientHeight, this.canvas.clientWidth];
  }

  // Screen positions are [down, across], like points.
  toScreen(point) {
    const { scale, size } = this;
    return point.map((at, along) => size[along] / 2 + (at - this.centre[along]) * this.spacing[along] * scale);
  }

  toPoint(screen) {
    const { scale, size } = this;
    return screen.map((at, along) => this.centre[along] + (at - size[along] / 2) / (this.spacing[along] * scale));
  }

  pointOf(voxel) {
    return this.axes.map((along) => voxel[along]);
  }

  voxelOf(point) {
    return point.map(Math.round).toSpliced(this.axis, 0, this.index);
  }

  voxelUnderPointer() {
    const voxel = this.pointer && this.voxelOf(this.toPoint(this.pointer));
    return voxel?.every((at, along) => at >= 0 && at < store.image.shape[along]) ? voxel : null;
  }

  step(slices) {
    moveCursor(store.cursor.with(this.axis, this.index + slices));
  }

  fit() {
    this.zoom = 1;
    this.centre = this.shape.map((length) => (length - 1) / 2);
    this.redraw();
  }

  // Moves the picture so that `point` comes to lie at `screen`.
  hold(point, screen) {
    const there = this.toPoint(screen);
    this.centre = this.centre.map((at, along) => clamp(at + point[along] - there[along], 0, this.shape[along] - 1));
    this.redraw();
  }

  zoomBy(factor) {
    const screen = this.pointer ?? this.size.map((length) => length / 2);
    const point = this.toPoint(screen);
    this.zoom = clamp(this.zoom * factor, 0.5, MAX_ZOOM);
    this.hold(point, screen);
  }

  revealCursor() {
    if (this.zoom > 1) this.centre = this.pointOf(store.cursor);
    this.redraw();
  }
}
