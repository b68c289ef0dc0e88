// Lays the timeline out and draws it. A view is {from, to, firstLane, laneCount, isNested}.
const [INK, MUTED, GRID, ALARM] = ["#1c2430", "#5b6675", "#e4e8ed", "#b2182b"];
const FONT = getComputedStyle(document.body).fontFamily;
const [LINE_HEIGHT, PANEL_HEIGHT, MOST_LANES_HEIGHT, MOST_NESTED_ROWS] = [20, 112, 560, 24];
const [THINNEST_STACK, POOL_HEIGHT, FEW_LANES] = [5, 24, 20];

const rangeName = (first, last) => (
  first.rank === last.rank ? `rank ${first.rank}` : `ranks ${first.rank}–${last.rank}`
);

function roundStep(range, count) {
  const power = 10 ** Math.floor(Math.log10(range / count));
  return power * [1, 2, 5, 10].find((factor) => range / (power * factor) <= count);
}

class Picture {
  constructor(data, view, context, width) {
    Object.assign(this, { data, view, context, width });
    this.lanes = data.lanes.slice(view.firstLane, view.firstLane + view.laneCount);
    this.setFont();
    const widths = data.lanes.map((lane) => context.measureText(lane.shortName).width);
    const { rank } = data.lanes.at(-1);
    if (data.lanes.length > FEW_LANES) widths.push(context.measureText(`ranks ${rank}–${rank}`).width);
    this.left = Math.round(Math.min(widths.reduce((a, b) => Math.max(a, b), 52) + 16, width / 6));
    this.right = width - 18;
    const groups = data.usedGroups.map((group) => data.groups[group]);
    this.legend = this.flow(groups, this.left, 10);
    this.top = (this.legend.at(-1)?.y ?? 0) + 16 + (data.stretches ? LINE_HEIGHT : 0);
    this.layOutLanes();
    this.pools = this.poolLanes();
    this.layOutPanels();
    this.height = this.bottom + 46;
  }

  setFont(size = 12.5, weight = 400) {
    this.context.font = `${weight} ${size}px ${FONT}`;
  }

  x(time) {
    const { from, to } = this.view;
    return this.left + ((time - from) / (to - from)) * (this.right - this.left);
  }

  time(x) {
    const { from, to } = this.view;
    return from + ((x - this.left) / (this.right - this.left)) * (to - from);
  }

  // The longest abbreviation that fits, or nothing if too little of the name would be left.
  shortened(name, width) {
    const fits = (text) => this.context.measureText(text).width <= width;
    if (fits(name)) return name;
    for (let count = Math.min(name.length - 1, Math.floor(width / 4)); count > 4; count--) {
      const text = abbreviated(this.data, name, count);
      if (fits(text)) return text;
    }
    return "";
  }

  // Places the entries of a legend like words in a paragraph. Those that read alike are numbered.
  flow(entries, x, y) {
    const room = Math.min(280, this.right - this.left - 44);
    const texts = entries.map((entry) => this.shortened(entry.name, room));
    return entries.map((entry, index) => {
      const earlier = texts.slice(0, index).filter((other) => other === texts[index]).length;
      const text = earlier ? `${texts[index]} (${earlier + 1})` : texts[index];
      const width = this.context.measureText(text).width + 36;
      if (x + width - 16 > this.right && x > this.left) [x, y] = [this.left, y + LINE_HEIGHT];
      x += width;
      return { entry, text, x: x - width, y };
    });
  }

  layOutLanes() {
    const bands = [];
    let y = 0;
    const place = (lane, kind, rows, height) => bands.push({ lane, kind, rows, top: y, bottom: (y += height) });
    const gap = this.lanes.length > 100 ? 0 : 7;
    for (const lane of this.lanes) {
      if (bands.length) y += lane.kind === "rank" ? gap : gap / 2;
      const rows = lane.rows.filter((row) => row.level !== STRIP);
      place(lane, "own", rows, lane.kind === "device" ? 30 : 42);
      if (lane.hasStrip) place(lane, "strip", lane.rows.filter((row) => row.level === STRIP), 8);
      if (!this.view.isNested || lane.kind === "device") continue;
      for (const row of rows.slice(0, MOST_NESTED_ROWS)) {
        y += 1;
        place(lane, "row", [row], 16);
      }
    }
    // A view of some lanes keeps the height of all, so that the picture stays under the pointer.
    const isPart = this.lanes.length < this.data.lanes.length;
    const natural = isPart ? (y * this.data.lanes.length) / this.lanes.length : y;
    this.lanesHeight = Math.round(Math.min(natural, MOST_LANES_HEIGHT * (this.view.isNested ? 1.4 : 1)));
    const scale = this.lanesHeight / y;
    this.bands = bands.map((band) => ({ ...band, top: band.top * scale, bottom: band.bottom * scale }));
  }

  // Where lanes are thin, the bands of each round number of ranks.
  poolLanes() {
    if (this.bands[0].bottom - this.bands[0].top >= THINNEST_STACK) return [];
    const ranks = this.lanes.at(-1).rank - this.lanes[0].rank + 1;
    const size = Math.max(roundStep(ranks, this.lanesHeight / POOL_HEIGHT), 1);
    const pools = [];
    for (const band of this.bands) (pools[Math.floor(band.lane.rank / size)] ??= []).push(band);
    return pools.filter(Boolean);
  }

  layOutPanels() {
    this.bottom = this.top + this.lanesHeight + 4;
    this.panels = this.data.panels.map((panel) => {
      const titleY = this.bottom + 19;
      this.setFont(12.5, 600);
      const titleWidth = this.context.measureText(panel.title).width;
      this.setFont();
      const legend = this.flow(panel.curves, this.left + titleWidth + 20, titleY);
      const top = legend.at(-1).y + 14;
      this.bottom = top + PANEL_HEIGHT;
      return { ...panel, titleY, legend, top, bottom: this.bottom };
    });
  }

  draw(ratio) {
    const { context } = this;
    Object.assign(context.canvas, { width: this.width * ratio, height: this.height * ratio });
    context.scale(ratio, ratio);
    context.textBaseline = "middle";
    this.box(0, 0, this.width, this.height, "white");
    this.setFont();
    for (const { entry, text, x, y } of this.legend) {
      this.box(x, y - (entry.is_strip ? 3 : 6), 14, entry.is_strip ? 6 : 12, entry.colour);
      this.text(text, x + 19, y);
    }
    this.drawTimeAxis();
    this.drawLanes(ratio);
    if (this.data.stretches) this.drawAggregation();
    for (const panel of this.panels) this.drawPanel(panel);
  }

  box(x, y, width, height, colour) {
    this.context.fillStyle = colour;
    this.context.fillRect(x, y, width, height);
  }

  text(text, x, y, align = "left", colour = INK) {
    Object.assign(this.context, { fillStyle: colour, textAlign: align });
    this.context.fillText(text, x, y);
  }

  drawTimeAxis() {
    const { from, to } = this.view;
    const digits = momentText(to, (to - from) / 10).length;
    const step = Math.max(roundStep(to - from, (this.right - this.left) / (9 * digits + 40)), 1);
    for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) {
      const x = Math.round(this.x(tick));
      for (const panel of this.panels) this.box(x, panel.top, 1, PANEL_HEIGHT, GRID);
      this.box(x, this.bottom, 1, 5, MUTED);
      const text = momentText(tick + 0, step);
      const half = this.context.measureText(text).width / 2;
      if (x + half <= this.width) this.text(text, x, this.bottom + 15, "center");
    }
    this.box(this.left, this.bottom, this.right - this.left, 1, MUTED);
    this.text("Time on the aligned clock (s)", (this.left + this.right) / 2, this.bottom + 35, "center");
  }

  drawLanes(ratio) {
    const { from, to } = this.view;
    const [width, height] = [this.right - this.left, this.lanesHeight].map((n) => Math.round(n * ratio));
    const image = paintBands(this.data, this.bands, this.pools, from, to, width, height, ratio);
    this.context.putImageData(image, Math.round(this.left * ratio), Math.round(this.top * ratio));
    this.nameLanes();
    this.setFont(11.5);
    for (const band of this.bands) {
      if (band.bottom - band.top >= 12 && band.kind !== "strip") this.nameSlices(band);
      this.markCut(band);
    }
    this.setFont();
  }

  nameLanes() {
    const write = (name, top, bottom, colour) => {
      const y = this.top + (top + bottom) / 2;
      this.text(this.shortened(name, this.left - 12), this.left - 8, y, "right", colour);
    };
    for (const pool of this.pools) {
      const [first, last] = [pool[0], pool.at(-1)];
      if (last.bottom - first.top >= 8) write(rangeName(first.lane, last.lane), first.top, last.bottom, INK);
    }
    const own = this.pools.length ? [] : this.bands.filter((band) => band.kind === "own");
    const isRoomy = this.lanesHeight / own.length >= 13;
    const ranks = own.filter((band) => band.lane.kind === "rank").length;
    const every = Math.max(roundStep(Math.max(ranks, 1), this.lanesHeight / 22), 1);
    for (const { lane, top, bottom } of own) {
      const isRank = lane.kind === "rank";
      if (isRoomy || (isRank && lane.rank % every === 0)) write(lane.shortName, top, bottom, isRank ? INK : MUTED);
    }
  }

  nameSlices(band) {
    const { from, to } = this.view;
    const [top, height] = [this.top + band.top, band.bottom - band.top];
    for (const row of band.rows) {
      let taken = this.left;
      forEachSlice(row, from, to, (start, end, number) => {
        const label = this.data.labels[number];
        const [left, right] = [this.x(Math.max(start, from)), this.x(Math.min(end, to))];
        if (right - left < 6 || left < taken || !(label.isLeaf || band.kind === "row")) return;
        taken = right - 1;
        if (start > from) this.box(left - 0.25, top, 0.5, height, "white");
        const name = right - left < 30 ? "" : this.shortened(label.name, right - left - 8);
        const [red, green, blue] = rgbOf(this.data.groups[label.group].colour);
        const colour = 0.3 * red + 0.59 * green + 0.11 * blue < 135 ? "white" : INK;
        if (name) this.text(name, (left + right) / 2, top + height / 2 + 0.5, "center", colour);
      });
    }
  }

  markCut({ lane, kind, top, bottom }) {
    if (lane.cut === null || lane.cut < this.view.from || lane.cut > this.view.to) return;
    this.box(this.x(lane.cut) - 1, this.top + top, 2, bottom - top, ALARM);
    if (kind !== "own" || bottom - top < 10) return;
    this.text("✕", this.x(lane.cut) + 4, this.top + (top + bottom) / 2, "left", ALARM);
  }

  // A ruler above the lanes: solid where every call is kept.
  drawAggregation() {
    const { from, to } = this.view;
    const y = this.top - 7;
    for (let x = this.left; x < this.right; x += 4) this.box(x, y + 1, 2, 1, MUTED);
    for (const [start, end] of this.data.stretches) {
      const [left, right] = [this.x(Math.max(start, from)), this.x(Math.min(end, to))];
      if (right >= left) this.box(left, y - 1, Math.max(right - left, 2), 5, INK);
    }
    const bins = `aggregated into bins of ${durationText(this.data.binLength)}`;
    const text = isExact(this.data, from, to) ? "every call is shown" : `dotted: ${bins}; solid: every call`;
    this.setFont(11.5);
    this.text(text, this.right, y - 10, "right", MUTED);
    this.setFont();
  }

  drawPanel(panel) {
    const traces = panel.curves.map((curve) => this.trace(curve));
    const highest = traces.flat().reduce((most, step) => Math.max(most, step.high || 0), 0) || 1;
    const step = roundStep(highest, 4);
    const ceiling = Math.max(1.06 * highest, step);
    const y = (watts) => panel.bottom - (Math.max(watts, 0) / ceiling) * PANEL_HEIGHT;
    for (let watts = 0; watts <= ceiling; watts += step) {
      const level = Math.round(y(watts));
      this.box(this.left, level, this.right - this.left, 1, watts ? GRID : MUTED);
      this.text(`${significant(watts, 6)} W`, this.left - 8, level, "right");
    }
    this.box(this.left, panel.top, 1, PANEL_HEIGHT, MUTED);
    this.setFont(12.5, 600);
    this.text(panel.title, this.left, panel.titleY);
    this.setFont();
    for (const { entry, text, x, y: level } of panel.legend) {
      this.stroke(entry, [{ left: x, right: x + 15, mean: 0 }], () => level);
      this.text(text, x + 19, level);
    }
    panel.curves.forEach((curve, index) => {
      for (const { left, right, low, high } of traces[index]) {
        if (high > low) this.box(left, y(high), right - left, y(low) - y(high), `${curve.colour}30`);
      }
      this.stroke(curve, traces[index], y);
    });
  }

  // The steps in view. Those thinner than a pixel merge into their mean, lowest and highest.
  trace({ edges, watts }) {
    const { from, to } = this.view;
    const steps = [];
    for (let at = Math.max(search(edges, from) - 1, 0); at < watts.length && edges[at] < to; at++) {
      const [left, right] = [this.x(Math.max(edges[at], from)), this.x(Math.min(edges[at + 1], to))];
      const [last, value] = [steps.at(-1), watts[at]];
      if (last && right - last.left < 2 && right > left && !Number.isNaN(last.mean + value)) {
        last.mean += ((value - last.mean) * (right - left)) / (right - last.left);
        Object.assign(last, { right, low: Math.min(last.low, value), high: Math.max(last.high, value) });
      } else {
        steps.push({ left, right, mean: value, low: value, high: value });
      }
    }
    return steps;
  }

  stroke(curve, steps, y) {
    const { context } = this;
    context.beginPath();
    steps.forEach(({ left, right, mean }, index) => {
      if (Number.isNaN(mean)) return;
      if (Number.isNaN(steps[index - 1]?.mean ?? NaN)) context.moveTo(left, y(mean));
      else context.lineTo(left, y(mean));
      context.lineTo(right, y(mean));
    });
    Object.assign(context, { strokeStyle: curve.colour, lineWidth: 1.2, lineJoin: "round" });
    context.stroke();
  }
}
