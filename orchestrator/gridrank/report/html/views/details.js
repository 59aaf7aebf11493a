// One model in full, and where the results came from.

const recorded = (number, key) => data.records[number].find(([name]) => name === key)?.[1];

function facts(title, pairs, ...more) {
  const known = pairs.filter(([, value]) => value != null);
  const items = known.map(([name, value]) => [
    html("dt", {}, breakable(name)),
    html("dd", {}, value),
  ]);
  const list = html("dl", {}, items);
  return known.length > 0 && html("section", {}, html("h3", {}, title), list, more);
}

function conditionTable(suite, model) {
  const rows = suite.conditions.map((condition, at) => ({ ...condition, at }));
  const value = ({ at }) => model.scores[at];
  const interval = ({ at }) => model.intervals?.[at];
  const remark = ({ at, role }) =>
    at === model.worst && severalCounted(suite)
      ? ["weakest", model.remark].filter(Boolean).join(", ")
      : role !== "counted" && role.replace("-", " ");
  const columns = [
    textColumn("Condition", (row) => row.name, {
      class: "name",
      cell: (row) => [
        link(row.name, () => explain(model, row.name), "Why?"),
        remark(row) && small(remark(row)),
      ],
      fields: [
        textField("Condition", (row) => row.name),
        textField("Note", (row) => remark(row) || null),
      ],
    }),
    { title: "Samples", key: (row) => row.samples, cell: (row) => row.samples ?? UNDEFINED },
    scoreColumn(suite, suite.metric, value, { class: "score" }),
    barColumn(rows, value, interval, suite.decimals, { guide: model.value }),
    model.intervals && {
      title: "95% interval",
      cell: (row) => span(interval(row), suite.decimals),
      fields: intervalFields(suite.metric, interval, suite.decimals),
    },
  ];
  return table(`Conditions of ${model.label}`, columns.filter(Boolean), rows, { scope: "open." });
}

function predictionFacts([record, total, bundles]) {
  const pairs = bundles.map(([view, digest, size]) => [view, `${digest}…, ${count(size, "byte")}`]);
  const title = `Predictions: ${count(total, "bundle")}`;
  const list = facts("SHA-256 and size", pairs);
  if (total === 1) return facts(title, [...pairs, ...data.records[record]]);
  const folded = list && html("details", {}, html("summary", {}, "Each bundle"), list);
  return facts(title, [["bundles", total], ...data.records[record]], folded);
}

function modelDetails(suite, model) {
  const { decimals } = suite;
  const standing = [
    `Rank ${model.rank} of ${suite.models.length} on ${suite.reference}`,
    model.ranks && suite.models.length > 1 && `possible ranks ${rankRange(model)}`,
    model.tied && "tied with the best",
    `${overallTitle(suite)} ${figure(model.value, decimals)}` +
      (model.interval ? ` (${span(model.interval, decimals)})` : ""),
  ];
  const [hardest, p] = model.hardest ?? [];
  const group = !model.group?.isModel && model.group;
  const content = [
    note(standing.filter(Boolean).join(" · ")),
    model.chosen && note(`${suite.selection} ${suite.optimism}`),
    group &&
      note(
        "It counts in the mean of ",
        link(group.label, () => openRow(group)),
        ".",
      ),
    conditionTable(suite, model),
    hardest && note(`Hardest condition once sizes are matched: ${hardest} (p = ${p}).`),
    data.records[model.warnings].map(([, text]) => html("p", { class: "notice" }, text)),
    facts(
      "Overall metrics",
      suite.metrics.map((key, n) => [key, model.metrics[n] ?? "undefined"]),
    ),
    tagsOf(model).map((tags, n) => facts(n ? "Tags of a file with the same bytes" : "Tags", tags)),
    facts("Identity", [
      ["model key", model.key],
      ["checkpoint", model.checkpoint],
      ["evidence", model.evidence],
      ["evaluator", model.evaluator],
    ]),
    facts("Speed", [
      ["samples a second", model.speed?.[0]],
      ["device", model.speed && speedRemark(model.speed)],
    ]),
    facts("Predictor settings", data.records[model.settings]),
    model.predicted.map(predictionFacts),
    facts("Scoring", data.records[model.scored]),
  ];
  return { title: model.label, content };
}

function provenanceView(suite, { models }) {
  const predicted = (key) => (model) =>
    [...new Set(defined(model.predicted.map(([n]) => recorded(n, key))))].join(", ") || null;
  const brief = (key) => key && (/^(sha256:)?[0-9a-f]{12}/.exec(key)?.[0] ?? key);
  const known = [
    textColumn("Model key", (model) => brief(model.key), { class: "code" }),
    textColumn("Checkpoint", (model) => brief(model.checkpoint), { class: "code" }),
    textColumn("Evidence", (model) => model.evidence),
    textColumn("Evaluator", (model) => model.evaluator),
    textColumn("Predicted on", predicted("host")),
    textColumn("Device", (model) => predicted("gpu_name")(model) ?? predicted("device")(model)),
    textColumn("Scored in run", (model) => recorded(model.scored, "run"), { class: "code" }),
  ].filter((column) => suite.models.some(column.key));
  return [
    suite.models.length > 0 && [
      note("Open a model for its settings, bundles and library versions."),
      table("Provenance", [modelColumn(suite), ...known], models),
    ],
    html("div", { class: "card" }, facts(`Suite ${suite.reference}`, data.records[suite.protocol])),
  ];
}
