// The one plotting routine.

// Okabe and Ito's colours, which stay apart under colour blindness. Further series are told apart by their dashes.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a51a3"];
const DASHES = [null, "2 3", "9 3 2 3"];
const FRAME = { width: 340, height: 216, left: 54, right: 332, top: 8, bottom: 176 };

function extent(values) {
  const known = values.filter((value) => value != null);
  if (!known.length) return [0, 1];
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  const spread = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 2 || 0.5;
  return [low - spread, high + spread];
}

const widened = ([low, high], factor) => [-1, 1].map((side) => (low + high + side * (high - low) * factor) / 2);

/** About `count` round values in a range. */
function ticks([low, high], count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((size) => size * power >= rough * 0.75);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** The stretches of a series in which none of the `lists` has a gap, as lists of indices. */
function stretches(length, ...lists) {
  const found = [[]];
  for (let index = 0; index < length; index++) {
    if (lists.every((list) => list[index] != null)) found.at(-1).push(index);
    else found.push([]);
  }
  return found.filter((stretch) => stretch.length);
}

function drawSeries(series, pen, x, y, isRoute) {
  const at = (list) => (index) => `${x(series.x[index]).toFixed(1)},${y(list[index]).toFixed(1)}`;
  const dot = (index, r, fill = pen.stroke) =>
    h("svg:circle", { cx: x(series.x[index]), cy: y(series.y[index]), r, fill, stroke: pen.stroke });
  const { low, high } = series;
  const bands = low && high ? stretches(series.x.length, low, high) : [];
  const runs = stretches(series.x.length, series.y);
  return h(
    "svg:g.series",
    h("svg:title", series.name),
    bands.map((run) =>
      h("svg:polygon.band", {
        points: [...run.map(at(low)), ...run.map(at(high)).reverse()].join(" "),
        fill: pen.stroke,
        stroke: pen.stroke,
      }),
    ),
    runs.map((run) =>
      series.style === "points" || run.length === 1
        ? run.map((index) => dot(index, 1.9))
        : h("svg:polyline", { points: run.map(at(series.y)).join(" "), ...pen }),
    ),
    isRoute &&
      series.style !== "points" &&
      runs.length > 0 && [dot(runs[0][0], 3.5, "#fff"), dot(runs.at(-1).at(-1), 3.5)],
  );
}

/**
 * A figure from `{title, x_label, y_label, axes, y_range, series: [{name, x, y, style, low, high}]}`.
 * With `axes: "map"` both axes have one scale. With `axes: "time"`, a click calls `seek(seconds)`, and the figure's
 * `showTime(seconds)` moves a cursor.
 */
function plot(spec, seek) {
  const { width, height, left, right, top, bottom } = FRAME;
  let xs = extent(spec.series.flatMap((series) => series.x));
  let ys = spec.y_range ?? widened(extent(spec.series.flatMap((s) => [s.y, s.low ?? [], s.high ?? []].flat())), 1.12);
  if (spec.axes === "map") {
    const spans = ["x", "y"].map((axis) => extent(spec.series.flatMap((series) => [0, ...series[axis]])));
    const moves = ["x", "y"].map((axis) => spec.series.some((series) => series[axis].some(Boolean)));
    const sides = [right - left, bottom - top];
    const scale =
      1.15 * Math.max(...spans.map(([a, b], axis) => (moves[axis] * (b - a)) / sides[axis])) || 1 / sides[1];
    [xs, ys] = spans.map((span, axis) => widened(span, (scale * sides[axis]) / (span[1] - span[0])));
  }
  const x = (value) => left + ((value - xs[0]) / (xs[1] - xs[0])) * (right - left);
  const y = (value) => bottom - ((value - ys[0]) / (ys[1] - ys[0])) * (bottom - top);
  const counts = !spec.axes && spec.series.every((series) => series.x.every(Number.isInteger));
  const label = (value) => (value && Math.abs(Math.log10(Math.abs(value))) > 4 ? value.toExponential() : `${value}`);

  // What was asked for is dashed, and takes the colour of the series that it is compared with, if there are several.
  const [asked, seen] = [true, false].map((is) => spec.series.filter((series) => (series.style === "expected") === is));
  const pens = spec.series.map((series) => {
    const index = Math.max(asked.indexOf(series), seen.indexOf(series));
    const stroke = COLOURS[index % COLOURS.length];
    if (series.style === "expected")
      return { stroke: asked.length > 1 ? stroke : "#48525e", "stroke-dasharray": "6 4", class: "asked" };
    return { stroke, "stroke-dasharray": DASHES[Math.floor(index / COLOURS.length) % DASHES.length] };
  });

  const cursor = h("svg:line.cursor", { y1: top, y2: bottom, visibility: "hidden" });
  const picture = h(
    "svg:svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": spec.title },
    ticks(ys, 5).map((value) => [
      h("svg:line.grid", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      h("svg:text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    ticks(xs, 6)
      .filter((value) => !counts || Number.isInteger(value))
      .map((value) => [
        h("svg:line.grid", { x1: x(value), x2: x(value), y1: spec.axes === "map" ? top : bottom, y2: bottom + 4 }),
        h("svg:text", { x: x(value), y: bottom + 17, "text-anchor": "middle" }, label(value)),
      ]),
    h("svg:path.axis", { d: `M${left},${top}V${bottom}H${right}` }),
    h("svg:text.label", { x: (left + right) / 2, y: height - 5 }, spec.x_label),
    h("svg:text.label", { transform: `translate(11,${(top + bottom) / 2}) rotate(-90)` }, spec.y_label),
    [...asked, ...seen].map((series) =>
      drawSeries(series, pens[spec.series.indexOf(series)], x, y, spec.axes === "map"),
    ),
    cursor,
  );
  const legend = spec.series.map((series, index) =>
    h(
      "span",
      h(
        "svg:svg",
        { viewBox: "0 0 22 10" },
        series.style === "points"
          ? h("svg:circle", { cx: 11, cy: 5, r: 3, fill: pens[index].stroke })
          : h("svg:polyline", { points: "0,5 22,5", ...pens[index] }),
      ),
      series.name,
    ),
  );
  const whole = h("figure.plot", h("figcaption", spec.title), picture, h("div.legend", legend));

  whole.showTime = (time) => {
    if (spec.axes !== "time") return;
    cursor.setAttribute("transform", `translate(${x(time)})`);
    cursor.setAttribute("visibility", time > xs[0] && time <= xs[1] ? "visible" : "hidden");
  };
  if (seek && spec.axes === "time") {
    picture.classList.add("seekable");
    picture.addEventListener("click", (event) => {
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
      seek(xs[0] + ((point.x - left) / (right - left)) * (xs[1] - xs[0]));
    });
  }
  return whole;
}
