// Scores against the training step, and against severity.

const chartWidth = () => Math.max(280, panel.clientWidth - 34);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const pointsOf = (lines) => lines.slice(0, MOST_LINES).flatMap((line) => line.points);

function trainingView(suite, { matches }) {
  const overall = { id: "overall", text: `${overallTitle(suite)}, overall`, at: () => null };
  const worst = { id: "weakest", text: "The weakest condition", at: (model) => model.worst };
  const conditions = suite.conditions.map(({ name }, at) => ({
    id: `in ${name}`,
    text: name,
    at: () => at,
  }));
  const measures = [
    ...(byWeakest(suite) ? [worst, overall] : severalCounted(suite) ? [overall, worst] : [overall]),
    ...(conditions.length > 1 ? conditions : []),
  ];

  /** Files with the same bytes are one model, which stands at each of their steps. */
  function pointsOfRun({ unit, points, gaps = [] }) {
    const seen = new Set();
    const ranked = points.map(([x, position]) => {
      const model = suite.models[position];
      const at = picked("score", measures).at(model);
      const [y, interval] =
        at == null ? [model.value, model.interval] : [model.scores[at], model.intervals?.[at]];
      const isRepeat = seen.has(model);
      seen.add(model);
      const name = isRepeat ? `${unit} ${x}, with the bytes of ${model.label}` : model.label;
      const title = `${name}: ${figure(y, suite.decimals)}`;
      return {
        x,
        y,
        interval,
        title,
        row: model,
        chosen: model.chosen && !isRepeat,
        open: () => openRow(model),
      };
    });
    const absent = gaps.map(([x, position]) => {
      const row = suite.withoutRank[position];
      const open = () => goToView({ view: viewOf(row) });
      return { x, gap: true, title: `${row.label}: ${row.reasons}`, row, open };
    });
    return [...ranked, ...absent].sort((a, b) => a.x - b.x);
  }

  function chart(unit, lines) {
    const [points, width] = [pointsOf(lines), chartWidth()];
    const xRange = extent(points.map(({ x }) => x));
    const whole = points.every(({ x }) => Number.isInteger(x));
    const keys = [...new Set(lines.map(({ key }) => key))];
    const drawn = lineChart({
      label: `${picked("score", measures).text}, against the training ${unit}`,
      lines: lines.map((line) => ({ ...line, pen: keys.indexOf(line.key) })),
      xRange,
      xTitle: unit,
      xTicks: ticks(xRange, width / 80, whole ? 1 : 0).map((at) => [at, compact.format(at)]),
      yRange: extent(points.flatMap(({ y, interval }) => [y, ...(interval ?? [])])),
      width,
      height: 360,
    });
    const noun = keys.length < lines.length ? "group" : "run";
    const key = legend(keys, noun, { gaps: points.some(({ gap }) => gap) });
    return html("figure", {}, html("div", { class: "above" }, key, chartButton(drawn, key)), drawn);
  }

  function peak({ points }) {
    const known = points.filter(({ y }) => y != null);
    return known.reduce((a, b) => (suite.sign * b.y > suite.sign * a.y ? b : a), known[0]);
  }

  // `recipe=wide` must not find a run that is named `recipe=wider`.
  const passes = ({ name, points }) =>
    points.some(({ row }) => matches(row)) || matches({ label: name, tags: points[0].row.tags });

  /** The run's last step, and not the last that has a score. */
  function lastColumn() {
    const last = (line) => line.points.at(-1);
    const state = (line) => (last(line).gap ? withoutRankText(last(line).row) : null);
    const step = (line) => `${line.unit} ${last(line).x}`;
    return scoreColumn(suite, "Last", (line) => last(line).y, {
      cell: (line) => [
        state(line)
          ? html("span", { class: "caution" }, state(line))
          : figure(last(line).y, suite.decimals),
        small(step(line)),
      ],
      fields: [
        figureField("Last", (line) => last(line).y, suite.decimals),
        textField("Last step", step),
        textField("Note", state),
      ],
    });
  }

  function drawBody() {
    const lines = suite.runs
      .map((run) => ({ ...run, key: run.group ?? run.name, points: pointsOfRun(run) }))
      .filter(passes);
    const seeded = new Set(lines.map(({ key }) => key)).size < lines.length;
    // The bands of a recipe's seeds would hide its lines.
    if (seeded) for (const { points } of lines) points.forEach((own) => (own.interval = null));
    const chosen = ({ points }) => points.find((own) => own.chosen)?.row.label;
    const units = [...new Set(lines.map(({ unit }) => unit))];
    const columns = [
      textColumn("Run", (line) => line.name, { class: "name" }),
      textColumn("Best checkpoint", (line) => peak(line)?.row.label),
      scoreColumn(suite, "Best", (line) => peak(line)?.y),
      lastColumn(),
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
      table(`Runs: ${picked("score", measures).text}`, columns, lines, { kind: "map" }),
    ];
  }

  return controlled((redraw) => choice("Score", "score", measures, redraw), drawBody);
}

/** Where each severity stands on the axis: at its number, if all have one. */
function severityPlaces(values) {
  const numbers = values.map(Number);
  const places = numbers.every(Number.isFinite) ? numbers : values.map((_, n) => n + 1);
  const [low, high] = extent(places);
  // The baseline is at 0, unless a severity is there already.
  return { places, clean: low > 0 ? 0 : low - ((high - low) / values.length || 1) };
}

function severityView(suite, { models }) {
  const kept = suite.severities[0].scores.length;
  const chosen = models.filter((model) => model.at < kept);
  const baseline = baselineOf(suite);
  const key = legend(
    chosen.map(({ label }) => label),
    "model",
  );

  const panels = suite.severities.map(({ name, values, scores }) => {
    const { places, clean } = severityPlaces(values);
    const steps = values.map((text, n) => ({
      text,
      x: places[n],
      of: (model) => scores[model.at][n],
    }));
    if (baseline >= 0)
      steps.push({
        text: suite.conditions[baseline].name,
        x: clean,
        of: (m) => m.scores[baseline],
      });
    steps.sort((a, b) => a.x - b.x);
    const lines = chosen.slice(0, MOST_LINES).map((model) => ({
      name: model.label,
      points: steps.map(({ text, x, of }) => ({
        x,
        y: of(model),
        title: `${model.label}, ${name} ${text}: ${figure(of(model), suite.decimals)}`,
        open: () => explain(model, name),
      })),
    }));
    return { name, steps, lines };
  });
  const yRange = extent(panels.flatMap(({ lines }) => pointsOf(lines).map(({ y }) => y)));

  function drawPanel({ name, steps, lines }) {
    const heldOut = suite.conditions.some((c) => c.name === name && c.role === "held-out");
    const chart = lineChart({
      label: `${suite.metric} against the severity of ${name}`,
      lines,
      xRange: [steps[0].x, steps.at(-1).x],
      xTitle: "severity",
      xTicks: steps.map(({ x, text }) => [x, text]),
      yRange,
      width: 280,
      height: 200,
    });
    const caption = html("figcaption", {}, name, heldOut && small("held out"));
    return html(
      "figure",
      {},
      html("div", { class: "above" }, caption, chartButton(chart, key)),
      chart,
    );
  }

  return [
    key,
    chosen.length ? html("div", { class: "multiples" }, panels.map(drawPanel)) : table("", [], []),
    note(
      `Each panel shows ${suite.metric} on the same scale. Use the filter to choose the models.`,
    ),
    keptNote(suite, kept),
  ];
}
