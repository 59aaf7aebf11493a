// Heat maps of conditions, slices and classes. Each cell also prints its number.

const MOST_COLUMNS = 100;
const COMPARED_MODELS = 12;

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
  const reach = sign * (Math.max(...extent(values).map(Math.abs)) || 1);
  const strength = (value) => value / reach;
  return { kind: "relative", ends: [-reach, reach], strength, text: (v) => signed(v, decimals) };
}

function scaleKey({ kind, ends, text }, ...more) {
  const ramp = html("i", { class: `ramp ${kind}` });
  const scale = html("span", {}, `worse ${text(ends[0])}`, ramp, `${text(ends[1])} better`);
  const parts = [...more, `${UNDEFINED} undefined`].map((part) => part && html("span", {}, part));
  return html("p", { class: "key" }, scale, parts);
}

function heatColumn(title, value, scale, sign, { sub, marked, detail } = {}) {
  return {
    title,
    sub,
    sign,
    class: "heat",
    key: value,
    cell: (row) => scale.text(value(row)),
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

/**
 * Each score minus what the other models lead one to expect. The model's own level comes from the
 * `counted` columns, so the least of those is the board's "behind peers".
 */
function againstPeers(scores, counted) {
  const sizes = counted.map((_, at) => defined(scores.map((row) => row[at])).length);
  const rest = scores.map((row) => row.map((value, at) => (sizes[at] > 1 ? value : null)));
  const level = (values) => mean(defined(values)) || 0;
  // One round does it, unless some scores are undefined.
  const rounds = rest.some((row) => row.includes(null)) ? 30 : 1;
  for (let round = 0; round < rounds; round++) {
    const columns = counted.map((_, at) => level(rest.map((row) => row[at])));
    for (const row of rest) {
      const centred = row.map((value, at) => (value == null ? null : value - columns[at]));
      const own = level(centred.filter((_, at) => counted[at]));
      centred.forEach((value, at) => (row[at] = value == null ? null : value - own));
    }
  }
  return rest.map((row) => row.map((v, at) => v && (v * sizes[at]) / (sizes[at] - 1)));
}

function scaleChoice(suite, memory, redraw) {
  const options = [
    ["absolute", "Scores"],
    ["relative", "Relative to peers"],
  ];
  return suite.models.length > 1 && choice("Show", options, memory, redraw);
}

/** `scores` has a row for each of the suite's first models. A part is {name, sub, counted}. */
function modelMap(label, suite, { models, memory }, parts, scores, extras = () => ({})) {
  const relative = memory.Show === "relative";
  const values = relative
    ? againstPeers(
        scores,
        parts.map((part) => part.counted),
      )
    : scores;
  const scale = (relative ? relativeScale : absoluteScale)(
    values.flat(),
    suite.sign,
    suite.decimals,
  );
  const columns = parts
    .slice(0, MOST_COLUMNS)
    .map(({ name, sub }, at) =>
      heatColumn(name, (model) => values[model.at][at], scale, suite.sign, { sub, ...extras(at) }),
    );
  const overall = scoreColumn(suite, overallTitle(suite), (m) => m.value, { class: "score" });
  const rows = models.filter((model) => model.at < scores.length);
  const meaning = relative ? "furthest behind its peers" : "the model's weakest";
  const mark = extras(0).marked && [html("i", { class: "swatch marked" }), meaning];
  return [
    scaleKey(scale, mark),
    table(label, [modelColumn(suite), overall, ...columns], rows, memory, "map"),
    relative &&
      note(
        "Each score minus what the other models lead one to expect, given how good this model " +
          "is overall. A column that is hard for all of them shows as zero.",
      ),
    parts.length > MOST_COLUMNS &&
      note(`The first ${MOST_COLUMNS} of ${parts.length} columns. --emit json has them all.`),
    keptNote(suite, scores.length, "--emit json has them all."),
  ];
}

const keptNote = (suite, kept, advice) =>
  kept < suite.models.length &&
  note(`To stay small, this page has these scores for the best ${count(kept, "model")}. ${advice}`);

function conditionsView(suite, context) {
  const uneven = new Set(defined(suite.conditions.map(({ samples }) => samples))).size > 1;
  const parts = suite.conditions.map(({ name, role, samples }) => ({
    name,
    sub: role === "counted" ? uneven && `n = ${samples}` : role.replace("-", " "),
    counted: role === "counted",
  }));
  const extras = (at) => ({
    marked: (model) =>
      at === (context.memory.Show === "relative" ? model.behind?.[0] : model.worst),
    detail(model) {
      const interval = model.intervals?.[at];
      const sure = interval ? ` (${span(interval, suite.decimals)})` : "";
      return `${model.label}, ${parts[at].name}: ${figure(model.scores[at], suite.decimals)}${sure}`;
    },
  });
  const scores = suite.models.map((model) => model.scores);
  return controlled(
    (redraw) => severalCounted(suite) && scaleChoice(suite, context.memory, redraw),
    () => modelMap("Scores by condition", suite, context, parts, scores, extras),
  );
}

function slicesView(suite, context) {
  const { memory } = context;
  const axes = suite.slices.map(({ name }, at) => [at, name]);
  return controlled(
    (redraw) => [choice("Axis", axes, memory, redraw), scaleChoice(suite, memory, redraw)],
    () => {
      const { values, scores } = suite.slices[memory.Axis];
      const parts = values.map((name) => ({ name, counted: true }));
      return modelMap("Scores by slice", suite, context, parts, scores);
    },
  );
}

function classesView(suite, { models, memory }) {
  const { measure, names, scores } = suite.classes;
  const places = ["overall", ...suite.conditions.map(({ name }) => name)];
  const having = (place) => models.filter((model) => scores[model.at]?.[place]);
  const comparisons = [
    ...places.map((name, at) => [`place ${at}`, at ? `Models in ${name}` : "Models, overall"]),
    ...having(1).map((model) => [`model ${model.at}`, `Conditions of ${model.label}`]),
  ];

  function draw() {
    const [kind, at] = memory.Compare.split(" ");
    const chosen =
      kind === "model"
        ? places.map((name, place) => [name, scores[at][place]])
        : having(at)
            .slice(0, COMPARED_MODELS)
            .map((model) => [model.label, scores[model.at][at]]);
    const scale = absoluteScale(
      chosen.flatMap(([, values]) => values),
      1,
      3,
    );
    const columns = chosen.map(([title, values]) => heatColumn(title, (n) => values[n], scale, 1));
    const matches = matcher(memory.query ?? "");
    const rows = chosen.length ? [...names.keys()].filter((n) => matches({ label: names[n] })) : [];
    const name = textColumn("Class", (n) => names[n], { class: "name" });
    const kept = scores.filter((own) => own[kind === "model" ? 1 : at]).length;
    const capped = kind === "place" && having(at).length > COMPARED_MODELS;
    return [
      scaleKey(scale, `${measure} of each class`),
      table("Scores by class", [name, ...columns], rows, memory, "map"),
      capped && note(`The best ${COMPARED_MODELS} models. Use the model filter to see others.`),
      keptNote(suite, kept, "gridrank compare lists the classes that differ between any two."),
    ];
  }

  function controls(redraw) {
    const oninput = (event) => {
      memory.query = event.target.value;
      redraw();
    };
    const search = {
      type: "search",
      placeholder: "Filter classes",
      "aria-label": "Filter classes",
    };
    return [
      choice("Compare", comparisons, memory, redraw),
      html("input", { ...search, value: memory.query, oninput }),
    ];
  }

  return controlled(controls, draw);
}
