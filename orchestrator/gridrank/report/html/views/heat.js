// Heat maps of conditions and slices. Each cell also prints its number.

const MOST_COLUMNS = 100;
/** The slice of the samples that have no value on an axis. */
const UNASSIGNED = "__unassigned__";
/** So many usual gaps get the full colour, so that an outlier bleaches no other cell. */
const USUAL_GAPS = 6;

/** From -1 (orange, worse) through 0 (plain) to 1 (blue, better). */
function shade(strength) {
  const colour = `var(${strength < 0 ? "--worse" : "--better"})`;
  const share = percent(Math.min(1, Math.abs(strength)));
  return { background: `color-mix(in oklab, ${colour} ${share}, var(--surface))` };
}

function absoluteScale(values, sign, decimals) {
  const [low, high] = extent(values);
  const [worst, best] = sign > 0 ? [low, high] : [high, low];
  const strength = (value) => (high > low ? (value - worst) / (best - worst) : 0.5);
  return { kind: "absolute", ends: [worst, best], strength, text: (v) => figure(v, decimals) };
}

function relativeScale(values, sign, decimals) {
  const sizes = defined(values).filter(Boolean).map(Math.abs);
  const reach = sign * (Math.min(extent(sizes)[1], USUAL_GAPS * median(sizes)) || 1);
  const strength = (value) => value / reach;
  return { kind: "relative", ends: [-reach, reach], strength, text: (v) => signed(v, decimals) };
}

function scaleKey({ kind, ends, text }, ...more) {
  const ramp = html("i", { class: `ramp ${kind}` });
  const scale = html("span", {}, `worse ${text(ends[0])}`, ramp, `${text(ends[1])} better`);
  const parts = [...more, `${UNDEFINED} undefined`].map((part) => part && html("span", {}, part));
  return html("p", { class: "key" }, scale, parts);
}

/** `open(row)` is what a click on a cell does. */
function heatColumn(title, value, scale, sign, { sub, marked, detail, open, content } = {}) {
  const text = content ?? ((row) => scale.text(value(row)));
  return {
    title,
    sub,
    sign,
    class: "heat",
    legend: `Blue is better${scale.kind === "relative" ? ", and orange worse" : ""}.`,
    key: value,
    cell: (row) =>
      open && value(row) != null
        ? html("button", { onclick: () => open(row) }, text(row))
        : text(row),
    fields: [numberField(title, (row) => scale.text(value(row)))],
    attributes: (row) =>
      value(row) == null
        ? { class: "heat undefined", title: `${title}: undefined` }
        : {
            class: marked?.(row) ? "heat marked" : "heat",
            title: detail?.(row) ?? title,
            style: shade(scale.strength(value(row))),
          },
  };
}

const SHOWN = [
  { id: "scores", text: "Scores" },
  { id: "peers", text: "Relative to peers", meaning: "minus the median of the other models" },
  {
    id: "profile",
    text: "Strong and weak spots",
    meaning: "minus the median of the other models, less this model's usual gap to that",
    caution: "Orange is weak for this model, which may still be ahead of the others there.",
  },
];

const scaleChoice = (suite, redraw) =>
  suite.models.length > 1 && choice("Show", "show", SHOWN, redraw);

function shownValues(id, scores, parts) {
  if (id === "scores") return scores;
  const columns = parts.map((_, at) => againstPeers(scores.map((row) => row[at])));
  return scores.map((_, n) => {
    const gaps = columns.map((column) => column[n]);
    const usual = id === "profile" ? median(defined(gaps.filter((_, at) => parts[at].counted))) : 0;
    return gaps.map((gap) => (gap == null || Number.isNaN(usual) ? null : gap - usual));
  });
}

/**
 * `scores` has a row for each of the suite's first models. A part is {name, sub, counted, open},
 * and `condition` is its position among the suite's conditions if it is one.
 */
function modelMap(label, suite, models, parts, scores, marks = {}) {
  const { id, meaning, caution } = suite.models.length > 1 ? picked("show", SHOWN) : SHOWN[0];
  const values = shownValues(id, scores, parts);
  const scale = (meaning ? relativeScale : absoluteScale)(
    values.flat(),
    suite.sign,
    suite.decimals,
  );
  const mark = marks[id];
  const columns = parts.slice(0, MOST_COLUMNS).map(({ name, sub, condition, open }, at) =>
    heatColumn(name, (model) => values[model.at][at], scale, suite.sign, {
      sub,
      marked: (model) => mark?.of(model) === at,
      open,
      detail(model) {
        const interval = model.intervals?.[condition];
        const sure = interval ? ` (${span(interval, suite.decimals)})` : "";
        return `${model.label}, ${name}: ${figure(scores[model.at][at], suite.decimals)}${sure}`;
      },
    }),
  );
  const overall = scoreColumn(suite, overallTitle(suite), (m) => m.value, { class: "score" });
  if (mark) overall.legend = `A frame marks ${mark.meaning}.`;
  const rows = models.filter((model) => model.at < scores.length);
  const title = meaning ? `${label}, ${meaning}` : label;
  const loss = `A ${suite.sign > 0 ? "negative" : "positive"} number is worse.`;
  return [
    scaleKey(scale, mark && [html("i", { class: "swatch marked" }), mark.meaning]),
    meaning && note(`Each score ${meaning}. ${caution ?? loss}`),
    table(title, [modelColumn(suite), overall, ...columns], rows, { kind: "map" }),
    note("Click a cell to see why."),
    parts.length > MOST_COLUMNS &&
      note(`The first ${MOST_COLUMNS} of ${parts.length} columns. --emit json has them all.`),
    keptNote(suite, scores.length),
  ];
}

const keptNote = (suite, kept) =>
  kept < suite.models.length &&
  note(
    `To stay small, this page has these scores for the best ${count(kept, "model")}. ` +
      "--emit json has them all.",
  );

function conditionsView(suite, { models }) {
  const uneven = new Set(defined(suite.conditions.map(({ samples }) => samples))).size > 1;
  const parts = suite.conditions.map(({ name, role, samples }, condition) => ({
    name,
    condition,
    sub: role === "counted" ? uneven && `n = ${samples}` : role.replace("-", " "),
    counted: role === "counted",
    open: (model) => explain(model, name),
  }));
  const marks = {
    scores: { of: (model) => model.worst, meaning: "the model's weakest" },
    peers: { of: (model) => model.behind?.[0], meaning: "where it is furthest behind its peers" },
  };
  const scores = suite.models.map((model) => model.scores);
  return controlled(
    (redraw) => severalCounted(suite) && scaleChoice(suite, redraw),
    () => modelMap("Scores by condition", suite, models, parts, scores, marks),
  );
}

function slicesView(suite, { models }) {
  const axes = suite.slices.map((axis) => ({ ...axis, id: axis.name, text: axis.name }));

  /** A slice is a condition if it has its name and its scores, as on the axis of the conditions. */
  function conditionOf(name, own) {
    const at = suite.conditions.findIndex((condition) => condition.name === name);
    const same = (score, n) => Math.abs(score - suite.models[n].scores[at]) < 10 ** -suite.decimals;
    return at >= 0 && own.every(same) ? at : null;
  }

  return controlled(
    (redraw) => [choice("Axis", "axis", axes, redraw), scaleChoice(suite, redraw)],
    () => {
      const { name: axis, values, scores } = picked("axis", axes);
      const parts = values.map((name, at) => {
        const condition = conditionOf(
          name,
          scores.map((row) => row[at]),
        );
        const open = (model) =>
          condition == null ? explainSlice(model, axis, name) : explain(model, name);
        return { name, condition, counted: true, open: name !== UNASSIGNED && open };
      });
      return modelMap(`Scores by ${axis}`, suite, models, parts, scores);
    },
  );
}
