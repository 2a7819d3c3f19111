// The live-wire tool: each click fixes the path that the server traces from the last one.
import { moveCursor } from "./actions.js";
import { call, newestOnly, store, toast } from "./store.js";

const CLOSING_PIXELS = 9;

export class Wire {
  constructor(pane) {
    this.pane = pane;
    this.legs = []; // Fixed paths; the first is the starting pixel alone.
    this.index = null; // The slice that they lie on.
    this.loose = []; // The path from the last anchor to the pointer.
    this.clicks = Promise.resolve(); // Each click waits for the one before it.
    this.follow = newestOnly(() => this.traceToPointer());
  }

  // A contour waits, unharmed, while another slice or tool is chosen.
  get isOpen() {
    return this.legs.length > 0 && this.index === this.pane.index && store.tool === "wire";
  }

  get anchors() {
    return this.legs.map((leg) => leg.at(-1));
  }

  isClosing(screen) {
    if (this.legs.length < 2) return false;
    const start = this.pane.toScreen(this.anchors[0]);
    return Math.hypot(screen[0] - start[0], screen[1] - start[1]) < CLOSING_PIXELS;
  }

  async traceTo(target) {
    const [axis, index] = [this.pane.axis, this.index];
    const ends = [this.anchors.at(-1) ?? target, target].map((point) => point.map(Math.round));
    return (await call("wire", { axis, index, channel: store.channel, window: store.window, ends })) ?? [];
  }

  async traceToPointer() {
    const { legs, pane } = this;
    if (!this.isOpen || !pane.pointer) return;
    const path = await this.traceTo(this.isClosing(pane.pointer) ? this.anchors[0] : pane.toPoint(pane.pointer));
    if (this.legs === legs) this.show(legs, path);
  }

  click(screen) {
    if (this.legs.length && this.index !== this.pane.index) {
      moveCursor(store.cursor.with(this.pane.axis, this.index));
      return toast("A contour is open on this slice. Close it with Enter, or drop it with Esc.");
    }
    this.index = this.pane.index;
    const target = this.pane.toPoint(screen);
    this.inTurn(() => (this.isClosing(screen) ? this.finish() : this.extendTo(target)));
  }

  close() {
    this.inTurn(() => this.isOpen && this.legs.length > 1 && this.finish());
  }

  inTurn(work) {
    this.clicks = this.clicks.then(work);
  }

  async extendTo(target) {
    const { legs } = this;
    const path = await this.traceTo(target);
    if (this.legs !== legs || !path.length) return false;
    this.show([...legs, path]);
    this.follow();
    return true;
  }

  async finish() {
    if (!(await this.extendTo(this.anchors[0]))) return;
    const points = this.legs.flat();
    await this.pane.send("fill", { index: this.index, points, value: store.label });
    this.show([]);
  }

  // Whether there was an anchor to take back.
  takeBack() {
    if (!this.isOpen) return false;
    this.show(this.legs.slice(0, -1));
    return true;
  }

  cancel() {
    if (this.isOpen) this.show([]);
  }

  show(legs, loose = []) {
    Object.assign(this, { legs, loose });
    this.pane.redraw();
  }
}
