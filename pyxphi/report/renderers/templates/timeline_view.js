// Zooming, panning and hovering. `pyxphi.timeline` gives the view once it is drawn.
const SHORTEST_VIEW_NS = 20;
const SAVED_PIXEL_RATIO = 3;
const [MOST_HOVER_LINES, LONGEST_HOVER_NAME] = [12, 200];
const SCROLL_PAUSE_MS = 250;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class TimelineView {
  constructor(data, element) {
    Object.assign(this, { data, element, view: { isNested: false }, nextStretch: 0 });
    this.canvas = element.querySelector("canvas");
    this.tip = element.querySelector(".tip");
    this.cursor = element.querySelector(".cursor");
    this.reset();
    this.listen();
    this.draw();
  }

  reset() {
    const [from, to] = this.data.span;
    Object.assign(this.view, { from, to, firstLane: 0, laneCount: this.data.lanes.length });
  }

  show(from, length) {
    const [first, last] = this.data.span;
    length = Math.min(Math.max(length, SHORTEST_VIEW_NS), last - first);
    this.view.from = clamp(from, first, last - length);
    this.view.to = this.view.from + length;
  }

  showLanes(first, count) {
    this.view.laneCount = clamp(Math.round(count), 1, this.data.lanes.length);
    this.view.firstLane = clamp(Math.round(first), 0, this.data.lanes.length - this.view.laneCount);
  }

  // `at` is the part of the view that stays put, from 0 to 1.
  zoom(factor, at = 0.5) {
    const length = this.view.to - this.view.from;
    const wanted = Math.max(length * factor, SHORTEST_VIEW_NS);
    this.show(this.view.from + at * (length - wanted), wanted);
  }

  zoomLanes(factor, at = 0.5) {
    const { firstLane, laneCount } = this.view;
    const count = (factor < 1 ? Math.floor : Math.ceil)(laneCount * factor);
    if (count) this.showLanes(firstLane + at * (laneCount - count), count);
  }

  pan(part, lanePart = 0, start = this.view) {
    const length = start.to - start.from;
    this.show(start.from + part * length, length);
    this.showLanes(start.firstLane + lanePart * start.laneCount, start.laneCount);
  }

  draw() {
    this.isDue = false;
    const width = Math.max(this.element.clientWidth, 320);
    this.picture = new Picture(this.data, { ...this.view }, this.canvas.getContext("2d"), width);
    this.picture.draw(devicePixelRatio);
    const { from, to } = this.view;
    const [start, end] = [from, to].map((time) => momentText(time, (to - from) / 1000));
    const detail = isExact(this.data, from, to) ? "every call" : "aggregated";
    this.element.querySelector("output").textContent = `${start} to ${end} s, ${detail}`;
  }

  change(action) {
    action();
    this.redraw();
  }

  redraw() {
    this.hideTip();
    if (!this.isDue) requestAnimationFrame(() => this.draw());
    this.isDue = true;
  }

  // The page keeps a key or a turn of the wheel that leaves the view as it is, and so scrolls.
  changeOnEvent(event, action) {
    const before = JSON.stringify(this.view);
    action();
    if (JSON.stringify(this.view) === before) return;
    event.preventDefault();
    this.redraw();
  }

  listen() {
    const actions = {
      in: () => this.zoom(0.5),
      out: () => this.zoom(2),
      fewer: () => this.zoomLanes(0.5),
      more: () => this.zoomLanes(2),
      reset: () => this.reset(),
      nest: (box) => { this.view.isNested = box.checked; },
      detail: () => {
        const [from, to] = this.data.stretches[this.nextStretch++ % this.data.stretches.length];
        this.show(from, to - from);
      },
      save: () => this.save(),
    };
    for (const control of this.element.querySelectorAll("[data-action]")) {
      control.onclick = () => this.change(() => actions[control.dataset.action](control));
    }
    const laneStep = () => Math.max(0.2, 1 / this.view.laneCount);
    const keys = {
      "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.reset,
      ArrowLeft: () => this.pan(-0.2), ArrowRight: () => this.pan(0.2),
      ArrowUp: () => this.pan(0, -laneStep()), ArrowDown: () => this.pan(0, laneStep()),
    };
    addEventListener("keydown", (event) => {
      const isMeant = this.canvas.matches(":hover, :focus") && keys[event.key];
      if (isMeant && !(event.ctrlKey || event.metaKey || event.altKey)) this.changeOnEvent(event, keys[event.key]);
    });
    this.canvas.ondblclick = () => this.change(actions.reset);
    this.listenToWheel();
    this.listenToPointer();
    new ResizeObserver(() => {
      if (this.element.clientWidth !== this.picture.width) this.redraw();
    }).observe(this.element);
  }

  listenToPointer() {
    let grip = null;
    this.canvas.onpointerdown = (event) => {
      if (event.button) return;
      grip = { ...this.place(event), view: { ...this.view } };
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onlostpointercapture = () => { grip = null; };
    this.canvas.onpointerleave = () => this.hideTip();
    this.canvas.onpointermove = (event) => {
      const { across, down } = this.place(event);
      if (grip) this.change(() => this.pan(grip.across - across, grip.down - down, grip.view));
      else this.showTip(event);
    };
  }

  place({ offsetX, offsetY }) {
    const { left, right, top, lanesHeight } = this.picture;
    return { across: (offsetX - left) / (right - left), down: (offsetY - top) / lanesHeight };
  }

  // A scroll of the page that carries the timeline under the pointer goes on. The wheel zooms again
  // once the reader has stopped scrolling and moved the pointer.
  listenToWheel() {
    let scrolledAt = null;
    addEventListener("wheel", (event) => {
      if (!event.defaultPrevented) scrolledAt = event.timeStamp;
      this.hideTip();
    });
    this.canvas.addEventListener("pointermove", (event) => {
      if (event.timeStamp - scrolledAt > SCROLL_PAUSE_MS) scrolledAt = null;
    });
    this.canvas.addEventListener("wheel", (event) => {
      if (scrolledAt === null || event.ctrlKey) this.changeOnEvent(event, () => this.onWheel(event));
    }, { passive: false });
  }

  onWheel(event) {
    const { across, down } = this.place(event);
    const pixels = (event.deltaY || event.deltaX) * (event.deltaMode ? 30 : 1);
    const factor = Math.exp(clamp(pixels, -300, 300) / 300);
    if (event.shiftKey || across < 0) this.zoomLanes(factor, clamp(down, 0, 1));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / 1000);
    else this.zoom(factor, clamp(across, 0, 1));
  }

  save() {
    const canvas = document.createElement("canvas");
    new Picture(this.data, this.view, canvas.getContext("2d"), this.picture.width).draw(SAVED_PIXEL_RATIO);
    const link = document.createElement("a");
    Object.assign(link, { download: "timeline.png", href: canvas.toDataURL() }).click();
  }

  hideTip() {
    this.tip.hidden = this.cursor.hidden = true;
  }

  showTip({ offsetX: x, offsetY: y, clientX, clientY }) {
    const { picture, tip } = this;
    const isInside = x >= picture.left && x <= picture.right && y >= picture.top && y <= picture.bottom;
    if (!isInside) return this.hideTip();
    const [time, pixel] = [picture.time(x), picture.time(1) - picture.time(0)];
    const band = picture.bands.find(({ top, bottom }) => top <= y - picture.top && y - picture.top < bottom);
    const { lane } = band ?? {};
    const owner = lane && `${lane.kind === "rank" ? "" : `${abbreviated(this.data, lane.name, 100)}, `}rank ${lane.rank} on ${lane.node}, `;
    const lines = [
      { name: `${owner ?? ""}at ${momentText(time, pixel)} s`, isTitle: true },
      ...(lane ? [...this.sliceLines(lane, time), ...this.binLines(lane, time)] : []),
      ...this.powerLines(time),
    ];
    tip.replaceChildren(...lines.map((line) => tipLine(this.data, line)));
    tip.hidden = this.cursor.hidden = false;
    const { clientWidth, clientHeight } = document.documentElement;
    tip.style.left = besidePointer(clientX, tip.offsetWidth, clientWidth);
    tip.style.top = besidePointer(clientY, tip.offsetHeight, clientHeight);
    const height = picture.bottom - picture.top;
    Object.assign(this.cursor.style, { left: `${x}px`, top: `${picture.top}px`, height: `${height}px` });
  }

  // Outermost first, and the strip last.
  sliceLines(lane, time) {
    const lines = [];
    const strips = lane.rows.filter((row) => row.level === STRIP);
    for (const row of [...lane.rows.slice(strips.length), ...strips]) {
      forEachSlice(row, time, time, (start, end, number) => {
        const { name, remark, group } = this.data.labels[number];
        const from = `from ${momentText(start, Math.max(end - start, 1) / 1000)} s`;
        const value = [durationText(end - start), from, remark].filter(Boolean).join(", ");
        lines.push({ name, value, colour: this.data.groups[group].colour });
      });
    }
    if (lane.cut !== null && time > lane.cut) lines.push({ name: "The log ends before this." });
    const hidden = lines.length - MOST_HOVER_LINES;
    return hidden > 0 ? [{ name: `${hidden} more` }, ...lines.slice(hidden)] : lines;
  }

  binLines(lane, time) {
    const { data } = this;
    if (isExact(data, time, time)) return [];
    const bin = clamp(Math.floor((time - data.span[0]) / data.binLength), 0, data.bins - 1);
    const shares = lane.binned.filter(({ percent }) => percent[bin]).map(({ group, percent }) => (
      { ...data.groups[group], value: `${percent[bin]} %` }
    ));
    return [{ name: `Aggregated: own time in this ${durationText(data.binLength)}`, isTitle: true }, ...shares];
  }

  powerLines(time) {
    return this.data.panels.flatMap(({ title, curves }) => [
      { name: title, isTitle: true },
      ...curves.map(({ name, colour, edges, watts }) => {
        const value = watts[Math.max(search(edges, time) - 1, 0)] ?? NaN;
        return { name, colour, value: Number.isNaN(value) ? "no reading" : `${significant(value, 4)} W` };
      }),
    ]);
  }
}

// Where a box begins on one axis: after the pointer if it fits, or else before it, and on screen.
function besidePointer(pointer, size, screenSize) {
  const start = pointer + 16 + size > screenSize ? pointer - 16 - size : pointer + 16;
  return `${Math.max(start, 0)}px`;
}

function tipLine(data, { name, value = "", colour, isTitle }) {
  const [line, swatch, figure] = ["div", "i", "span"].map((tag) => document.createElement(tag));
  line.className = isTitle ? "title" : "";
  swatch.style.background = colour ?? "";
  figure.textContent = value;
  line.append(colour ? swatch : "", `${abbreviated(data, name, LONGEST_HOVER_NAME)} `, figure);
  return line;
}

pyxphi.timeline = unpackTimeline(pyxphi.data("timeline-data")).then(
  (data) => new TimelineView(data, document.getElementById("timeline-view")),
);
pyxphi.ready = Promise.all([pyxphi.ready, pyxphi.timeline]);
