// One row for all the seeds of a recipe. An average is [mean, standard deviation], or null.

const meanStd = (average, decimals) =>
  average ? defined(average).map((value) => figure(value, decimals)).join(" ± ") : UNDEFINED;
const meanOverStd = (average, decimals) => [
  figure(average?.[0], decimals),
  average?.[1] != null && small(`± ${figure(average[1], decimals)}`),
];
const seedsOf = (suite, group) => group.members.map((at) => suite.models[at]);
const groupMatches = (suite, matches) => (group) =>
  [group, ...seedsOf(suite, group), ...group.missing].some(matches);

const averageColumn = (suite, title, average, { decimals = suite.decimals, ...rest } = {}) =>
  scoreColumn(suite, title, (group) => average(group)?.[0], {
    cell: (group) => meanOverStd(average(group), decimals),
    ...rest,
  });

const groupColumn = (suite) => ({
  title: "Group",
  class: "name",
  key: (group) => group.label,
  cell: (group) => [
    html("button", { onclick: () => openGroup(suite, group) }, breakable(group.label)),
    group.outdated && small("outdated"),
  ],
});

const missingMark = ({ missing }) =>
  missing.length > 0 && html("small", { class: "caution" }, `${missing.length} missing`);

function agreement({ agreeing, members }) {
  if (members.length < 2) return null;
  if (agreeing === members.length) return html("small", { class: "calm" }, "all seeds agree");
  return small(`in ${agreeing} of ${members.length} seeds`);
}

function groupColumns(suite, passing) {
  const { groups, decimals } = suite;
  const any = (field) => groups.some((group) => group[field]);
  const baseline = baselineOf(suite);
  const value = (group) => group.overall?.[0];
  return [
    ...rankColumns(groups),
    groupColumn(suite),
    averageColumn(suite, overallTitle(suite), (group) => group.overall, {
      class: "score",
      sub: any("interval") ? "mean ± std, 95% interval" : "mean ± std",
      cell: (group) => [
        meanStd(group.overall, decimals),
        group.interval && small(span(group.interval, decimals)),
      ],
    }),
    {
      title: "n",
      hint: "The seeds in the mean",
      key: (group) => group.members.length,
      sign: 1,
      cell: (group) => [group.members.length, missingMark(group)],
    },
    barColumn([groups[0], ...passing], value, (group) => group.interval, decimals, {
      guide: value(groups[0]),
      strong: (group) => group.tied || group.rank === 1,
      seeds: (group) => seedsOf(suite, group).map((model) => model.value),
    }),
    severalCounted(suite) &&
      averageColumn(suite, "Weakest", (group) => group.scores[group.worst], {
        class: "pair",
        hint: "The counted condition with the worst mean",
        cell: (group) =>
          group.worst == null
            ? UNDEFINED
            : pair(figure(group.scores[group.worst][0], decimals), [
                weakestName(suite, group),
                agreement(group),
              ]),
      }),
    baseline >= 0 &&
      averageColumn(suite, suite.conditions[baseline].name, (group) => group.scores[baseline]),
    baseline >= 0 && averageColumn(suite, "rPC", (group) => group.rpc, { decimals: 3 }),
    ...errorRatios(suite).map(([title, field]) =>
      averageColumn(suite, title, (group) => group[field], { decimals: 1, sign: -1 }),
    ),
  ].filter(Boolean);
}

function groupMap(suite, groups, memory) {
  const means = suite.groups.flatMap(({ scores }) => scores.map((average) => average?.[0]));
  const scale = absoluteScale(means, suite.sign, suite.decimals);
  const columns = suite.conditions.slice(0, MOST_COLUMNS).map(({ name, role }, at) => ({
    ...heatColumn(name, (group) => group.scores[at]?.[0], scale, suite.sign, {
      sub: role !== "counted" && role.replace("-", " "),
      marked: (group) => group.worst === at && severalCounted(suite),
    }),
    cell: ({ scores }) => meanOverStd(scores[at], suite.decimals),
  }));
  const mark = severalCounted(suite) && [html("i", { class: "swatch marked" }), "the weakest"];
  return [
    html("h2", {}, "By condition"),
    scaleKey(scale, mark),
    table("Groups by condition", [groupColumn(suite), ...columns], groups, memory, "map"),
    suite.conditions.length > MOST_COLUMNS &&
      note(`The first ${MOST_COLUMNS} conditions. --emit json has them all.`),
  ];
}

function missingSeeds(groups, memory) {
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
      table("Missing seeds", columns, rows, memory),
    ]
  );
}

function openGroup(suite, group) {
  const seeds = seedsOf(suite, group);
  const columns = [
    modelColumn(suite, { tags: true }),
    scoreColumn(suite, overallTitle(suite), (model) => model.value, { class: "score" }),
    severalCounted(suite) && weakestColumn(suite),
  ];
  openDialog(group.label, [
    note(`${count(seeds.length, "model")} in the mean on ${suite.reference}`),
    seeds.length > 0 && table("Seeds", columns.filter(Boolean), seeds),
    missingSeeds([group], {}),
    facts("Tags", tagsOf(group)[0] ?? []),
  ]);
}

function groupGlossary(suite) {
  const covered = (what) => suite.groups.some(({ covers }) => covers === what);
  const lines = [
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

function groupsView(suite, { matches, memory }) {
  const groups = suite.groups.filter(groupMatches(suite, matches));
  const own = (name) => (memory[name] ??= {});
  return [
    notices(suite),
    table("Groups", groupColumns(suite, groups), groups, own("board"), "board"),
    groupGlossary(suite),
    missingSeeds(groups, own("missing")),
    suite.conditions.length > 1 && groups.length > 0 && groupMap(suite, groups, own("map")),
  ];
}

/** Each group's mean on every suite that has groups. */
function groupsOverview(matches, memory) {
  const suites = data.suites.filter(({ groups }) => groups.length);
  const rows = new Map();
  for (const suite of suites) {
    for (const group of suite.groups) {
      if (!rows.has(group.key)) rows.set(group.key, { label: group.label, on: new Map() });
      const row = rows.get(group.key);
      row.on.set(suite, group);
      row.passes ||= groupMatches(suite, matches)(group);
    }
  }
  const passing = [...rows.values()].filter((row) => row.passes);
  const column = (suite) =>
    scoreColumn(suite, suite.reference, ({ on }) => on.get(suite)?.overall?.[0], {
      sub: suite.optimism ? `${suite.metric}, optimistic` : suite.metric,
      cell: ({ on }) => [
        meanStd(on.get(suite)?.overall, suite.decimals),
        on.has(suite) && [missingMark(on.get(suite)), on.get(suite).outdated && small("outdated")],
      ],
    });
  const name = textColumn("Group", (row) => row.label, { class: "name" });
  return (
    passing.length > 0 && [
      table("Groups on each suite", [name, ...suites.map(column)], passing, memory, "map"),
      html("h2", {}, "Each model's rank"),
    ]
  );
}
