// Scores against the training step, and against severity.

const chartWidth = () => Math.max(280, panel.clientWidth - 34);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const pointsOf = (lines) => lines.slice(0, MOST_LINES).flatMap((line) => line.points);

function trainingView(suite, { matches, memory }) {
  const measures = [
    ["overall", `${overallTitle(suite)}, overall`],
    ...(severalCounted(suite) ? [["weakest", "The weakest condition"]] : []),
    ...(suite.conditions.length > 1 ? suite.conditions.map(({ name }, at) => [at, name]) : []),
  ];

  function point([x, position]) {
    const model = suite.models[position];
    const at = memory.Score === "weakest" ? model.worst : memory.Score;
    const [y, interval] =
      at === "overall" ? [model.value, model.interval] : [model.scores[at], model.intervals?.[at]];
    const title = `${model.label}: ${figure(y, suite.decimals)}`;
    const open = () => openModel(suite, model);
    return { x, y, interval, title, model, chosen: model.chosen, open };
  }

  function chart(unit, lines) {
    const [points, width] = [pointsOf(lines), chartWidth()];
    const xRange = extent(points.map(({ x }) => x));
    const whole = points.every(({ x }) => Number.isInteger(x));
    const keys = [...new Set(lines.map(({ key }) => key))];
    const drawn = lineChart({
      label: `${suite.metric} against the training ${unit}`,
      lines: lines.map((line) => ({ ...line, pen: keys.indexOf(line.key) })),
      xRange,
      xTitle: unit,
      xTicks: ticks(xRange, width / 80, whole ? 1 : 0).map((at) => [at, compact.format(at)]),
      yRange: extent(points.flatMap(({ y, interval }) => [y, ...(interval ?? [])])),
      width,
      height: 360,
    });
    return html("figure", {}, legend(keys, keys.length < lines.length ? "group" : "run"), drawn);
  }

  function peak({ points }) {
    const known = points.filter(({ y }) => y != null);
    return known.reduce((a, b) => (suite.sign * b.y > suite.sign * a.y ? b : a), known[0]);
  }

  // `recipe=wide` must not find a run that is named `recipe=wider`.
  const named = (label, [[, first]]) => matches({ label, tags: suite.models[first].tags });

  function draw() {
    const lines = suite.runs
      .filter(([label, , own]) => own.some(([, n]) => matches(suite.models[n])) || named(label, own))
      .map(([name, unit, own, group]) => ({ name, unit, key: group ?? name, points: own.map(point) }));
    const seeded = new Set(lines.map(({ key }) => key)).size < lines.length;
    // The bands of a recipe's seeds would hide its lines.
    if (seeded) for (const { points } of lines) points.forEach((own) => (own.interval = null));
    const chosen = ({ points }) => points.find((own) => own.chosen)?.model.label;
    const units = [...new Set(lines.map(({ unit }) => unit))];
    const columns = [
      textColumn("Run", (line) => line.name, { class: "name" }),
      textColumn("Best checkpoint", (line) => peak(line)?.model.label),
      scoreColumn(suite, "Best", (line) => peak(line)?.y),
      scoreColumn(suite, "Last", (line) => line.points.at(-1).y),
      suite.selection && textColumn("Chosen", chosen),
    ].filter(Boolean);
    const bands = pointsOf(lines).some(({ interval }) => interval);
    return [
      units.map((unit) =>
        chart(
          unit,
          lines.filter((line) => line.unit === unit),
        ),
      ),
      bands && note("Bands are 95% intervals."),
      seeded && note("Each line is one seed."),
      suite.selection && note(`${suite.selection} A ring marks it.`),
      table("Runs", columns, lines, memory, "map"),
    ];
  }

  return controlled((redraw) => choice("Score", measures, memory, redraw), draw);
}

function severityView(suite, { models }) {
  const kept = suite.severities[0].scores.length;
  const chosen = models.filter((model) => model.at < kept);
  const baseline = baselineOf(suite);
  const start = baseline < 0 ? [] : [suite.conditions[baseline].name];

  const panels = suite.severities.map(({ name, values, scores }) => {
    const steps = [...start, ...values];
    const lines = chosen.slice(0, MOST_LINES).map((model) => ({
      name: model.label,
      points: [...start.map(() => model.scores[baseline]), ...scores[model.at]].map((y, x) => ({
        x,
        y,
        title: `${model.label}, ${name} ${steps[x]}: ${figure(y, suite.decimals)}`,
      })),
    }));
    return { name, steps, lines };
  });
  const yRange = extent(panels.flatMap(({ lines }) => pointsOf(lines).map(({ y }) => y)));

  function draw({ name, steps, lines }) {
    const heldOut = suite.conditions.some((c) => c.name === name && c.role === "held-out");
    const chart = lineChart({
      label: `${suite.metric} against the severity of ${name}`,
      lines,
      xRange: [0, steps.length - 1],
      xTitle: "severity",
      xTicks: [...steps.entries()],
      yRange,
      width: 280,
      height: 200,
    });
    return html("figure", {}, html("figcaption", {}, name, heldOut && small("held out")), chart);
  }

  return [
    legend(
      chosen.map(({ label }) => label),
      "model",
    ),
    chosen.length ? html("div", { class: "multiples" }, panels.map(draw)) : table("", [], []),
    note(
      `Each panel shows ${suite.metric} on the same scale. Use the filter to choose the models.`,
    ),
    keptNote(suite, kept, "--emit json has them all."),
  ];
}
