// The models without a rank: those that cannot be ranked, and those that a race has stopped.

const labelColumn = () =>
  textColumn("Model", (row) => row.label, {
    class: "name",
    cell: (row) => [breakable(row.label), row.suite && small(`on ${row.suite}`), tagLine(row)],
    fields: [...nameFields("Model", true), textField("Suite", (row) => row.suite)],
  });

/** On a phone, each cell has a line of its own under its column's title. */
const titled = (column) => ({ ...column, attributes: () => ({ "data-title": column.title }) });

function unrankedTable(rows, scope) {
  const detail = (title, text) => text && html("p", {}, small(title), html("code", {}, text));
  const reason = textColumn("Reason", (row) => row.reasons, {
    class: "prose",
    cell: (row) => [row.reasons, detail("Cause", row.cause), detail("Log", row.log)],
  });
  reason.fields.push(
    textField("Cause", (row) => row.cause),
    textField("Log", (row) => row.log),
  );
  const fix = textColumn("What to do", (row) => row.fix, {
    class: "prose",
    cell: (r) => coded(r.fix),
  });
  const columns = [labelColumn(), titled(reason), titled(fix)];
  return table("Not ranked", columns, rows, { kind: "stacked", scope });
}

const unrankedView = (suite, { matches }) => [
  note(suite.models.length ? "These models have no rank on this suite." : "No model is ranked."),
  unrankedTable(suite.unranked.filter(matches)),
];

/** Under a filter, so that a model without a rank does not seem not to exist. */
const alsoMatching = (rows) =>
  rows.length > 0 && [
    html("h2", {}, "Matching, but without a rank"),
    unrankedTable(rows, "unranked."),
  ];

function stoppedView(suite, { matches }) {
  const measures = [...new Set(suite.stopped.map(({ stop }) => stop.measure))];
  const estimate = ({ stop }) =>
    `${measures.length > 1 ? `${stop.measure} ` : ""}${figure(stop.value, suite.decimals)}`;
  const columns = [
    {
      title: "Samples",
      key: ({ stop }) => stop.samples[0],
      sign: 1,
      cell: ({ stop }) => stop.samples.map((n) => n.toLocaleString("en")).join(" of "),
      fields: ["Samples", "Of"].map((name, n) => numberField(name, ({ stop }) => stop.samples[n])),
    },
    { title: `${measures.join(", ")} there`, cell: estimate },
    textColumn("Trails", ({ stop }) => stop.trails, { class: "prose" }),
  ];
  const rows = suite.stopped.filter(matches);
  return [
    note(suite.race),
    table("Stopped", [labelColumn(), ...columns.map(titled)], rows, { kind: "stacked" }),
    note(
      coded(
        "Scores on fewer samples do not compare with those on more. `race=null` finishes these.",
      ),
    ),
  ];
}
