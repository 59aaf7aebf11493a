// One row for all the seeds of a recipe. An average is [mean, standard deviation], or null.

const meanStd = (average, decimals) =>
  average
    ? defined(average)
        .map((value) => figure(value, decimals))
        .join(" ± ")
    : UNDEFINED;
const meanOverStd = (average, decimals) => [
  figure(average?.[0], decimals),
  average?.[1] != null && small(`± ${figure(average[1], decimals)}`),
];
const averageFields = (title, average, decimals) => [
  figureField(title, (row) => average(row)?.[0], decimals),
  figureField(`${title} std`, (row) => average(row)?.[1], decimals),
];

const averageColumn = (suite, title, average, { decimals = suite.decimals, ...rest } = {}) =>
  scoreColumn(suite, title, (group) => average(group)?.[0], {
    cell: (group) => meanOverStd(average(group), decimals),
    fields: averageFields(title, average, decimals),
    ...rest,
  });

const groupColumn = () => ({
  title: "Group",
  class: "name",
  key: (group) => group.label,
  cell: (group) => [
    html("button", { onclick: () => openRow(group) }, breakable(group.label)),
    group.outdated && small("outdated"),
  ],
  fields: nameFields("Group", true),
});

const missingMark = ({ missing }) =>
  missing.length > 0 && html("small", { class: "caution" }, `${missing.length} missing`);

function agreement({ agreeing, members }) {
  if (members.length < 2) return null;
  if (agreeing === members.length) return html("small", { class: "calm" }, "all seeds agree");
  return small(`in ${agreeing} of ${members.length} seeds`);
}

function weakestMeanColumn(suite) {
  const average = (group) => group.scores[group.worst];
  const interval = (group) => (byWeakest(suite) ? group.intervals[group.worst] : null);
  const name = (group) => (group.worst == null ? null : weakestName(suite, group));
  return averageColumn(suite, "Weakest", average, {
    class: "pair",
    hint: "The counted condition with the worst mean. Click it for why.",
    sub: suite.groups.some(interval) && "95% interval",
    cell: (group) =>
      group.worst == null
        ? UNDEFINED
        : [
            pair(figure(average(group)[0], suite.decimals), [
              weakestLink(suite, group),
              agreement(group),
            ]),
            interval(group) &&
              html("small", { class: "interval" }, span(interval(group), suite.decimals)),
          ],
    fields: [
      ...averageFields("Weakest", average, suite.decimals),
      ...intervalFields("Weakest", interval, suite.decimals),
      textField("Weakest condition", name),
      numberField("Seeds that agree", (group) =>
        group.members.length > 1 ? group.agreeing : null,
      ),
    ],
  });
}

function groupColumns(suite, passing) {
  const { groups, decimals } = suite;
  const [baseline, title] = [baselineOf(suite), overallTitle(suite)];
  const overall = averageColumn(suite, title, (group) => group.overall, {
    class: "score",
    sub: groups.some(({ interval }) => interval) ? "mean ± std, 95% interval" : "mean ± std",
    cell: (group) => [
      meanStd(group.overall, decimals),
      group.interval && small(span(group.interval, decimals)),
    ],
  });
  overall.fields.push(...intervalFields(title, (group) => group.interval, decimals));
  const size = {
    title: "n",
    hint: "The seeds in the mean",
    key: (group) => group.members.length,
    sign: 1,
    cell: (group) => [group.members.length, missingMark(group)],
    fields: [
      numberField("n", (group) => group.members.length),
      numberField("Missing", (group) => group.missing.length || null),
    ],
  };
  const weakestMean = severalCounted(suite) && weakestMeanColumn(suite);
  const [ranking, other] = byWeakest(suite) ? [weakestMean, overall] : [overall, weakestMean];
  return [
    suite.models.length > 1 && tickColumn(suite),
    ...rankColumns(groups),
    groupColumn(),
    ranking,
    size,
    rankingBars(suite, groups[0], passing),
    other,
    baseline >= 0 &&
      averageColumn(suite, suite.conditions[baseline].name, (group) => group.scores[baseline]),
    baseline >= 0 && averageColumn(suite, "rPC", (group) => group.rpc, { decimals: 3 }),
    ...errorRatios(suite).map(([name, field]) =>
      averageColumn(suite, name, (group) => group[field], { decimals: 1, sign: -1 }),
    ),
  ].filter(Boolean);
}

function groupMap(suite, groups) {
  const means = suite.groups.flatMap(({ scores }) => scores.map((average) => average?.[0]));
  const scale = absoluteScale(means, suite.sign, suite.decimals);
  const columns = suite.conditions.slice(0, MOST_COLUMNS).map(({ name, role }, at) => ({
    ...heatColumn(name, (group) => group.scores[at]?.[0], scale, suite.sign, {
      sub: role !== "counted" && role.replace("-", " "),
      marked: (group) => group.worst === at && severalCounted(suite),
      content: ({ scores }) => meanOverStd(scores[at], suite.decimals),
      open: (group) => explain(group, name),
    }),
    fields: averageFields(name, ({ scores }) => scores[at], suite.decimals),
  }));
  const mark = severalCounted(suite) && [html("i", { class: "swatch marked" }), "the weakest"];
  return [
    html("h2", {}, "By condition"),
    scaleKey(scale, mark),
    table("Groups by condition", [groupColumn(), ...columns], groups, {
      kind: "map",
      scope: "map.",
    }),
    suite.conditions.length > MOST_COLUMNS &&
      note(`The first ${MOST_COLUMNS} conditions. --emit json has them all.`),
  ];
}

function missingSeeds(groups, scope) {
  const rows = groups.flatMap(({ label, missing }) => missing.map((m) => ({ ...m, of: label })));
  const columns = [
    textColumn("Group", (row) => row.of, { class: "name" }),
    textColumn("Model", (row) => row.label, { cell: (row) => [row.label, tagLine(row)] }),
    textColumn("Reason", (row) => row.reason, { class: "code" }),
    textColumn("Meaning", (row) => row.meaning, { class: "prose", cell: (r) => coded(r.meaning) }),
  ];
  return (
    rows.length > 0 && [
      html("h2", {}, "Missing from the means"),
      table("Missing seeds", [columns[0], ...columns.slice(1).map(titled)], rows, {
        kind: "stacked",
        scope,
      }),
    ]
  );
}

function groupDetails(suite, group) {
  const seeds = seedsOf(suite, group);
  const columns = [
    modelColumn(suite, { tags: true }),
    scoreColumn(suite, overallTitle(suite), (model) => model.value, { class: "score" }),
    severalCounted(suite) && weakestColumn(suite),
  ];
  const content = [
    note(`${count(seeds.length, "model")} in the mean on ${suite.reference}`),
    seeds.length > 0 && table("Seeds", columns.filter(Boolean), seeds, { scope: "open." }),
    missingSeeds([group], "open.missing."),
    facts("Tags", tagsOf(group)[0] ?? []),
  ];
  return { title: group.label, content };
}

function groupGlossary(suite) {
  const covered = (what) => suite.groups.some(({ covers }) => covers === what);
  const lines = [
    "Tick two groups to compare them. A group can also be compared with a model of the leaderboard.",
    suite.groups.some(({ tied }) => tied) && "~ tied with the best: they cannot be told apart.",
    "± is the standard deviation over the seeds, and a small dot is one seed.",
    covered("seeds and samples") &&
      "Range, 95% interval: the ranks and means that other seeds and test samples might give.",
    covered("seeds") &&
      "Where scores come without error bars, an interval covers the seeds but not the test samples.",
    covered("samples") && "The interval of a model without a seed covers only the test samples.",
    suite.groups.some(({ members, interval }) => members.length === 1 && !interval) &&
      "One seed alone has no interval.",
    ...ratioGlossary(suite),
  ];
  return glossaryOf(lines);
}

function groupsView(suite, { groupMatches }) {
  const groups = suite.groups.filter(groupMatches(suite));
  return [
    notices(suite),
    table("Groups", groupColumns(suite, groups), groups, { kind: "board" }),
    groupGlossary(suite),
    missingSeeds(groups, "missing."),
    suite.conditions.length > 1 && groups.length > 0 && groupMap(suite, groups),
  ];
}
