// What every view asks of a suite and its rows.

for (const suite of data.suites) {
  suite.models.forEach((model, at) => (model.at = at));
  for (const group of suite.groups) for (const at of group.members) suite.models[at].group = group;
  suite.stopped = suite.stops.map(([at, stop]) => Object.assign(suite.withoutRank[at], { stop }));
  suite.unranked = suite.withoutRank.filter(({ stop }) => !stop);
  suite.rows = [...suite.models, ...suite.withoutRank];
}

/** `on` has the model's row on each suite, ranked or not, where it has one. */
const overview = data.overview.map(([label, positions]) => {
  const on = positions.map((at, n) => data.suites[n].rows[at]);
  return { label, on, tags: defined(on)[0].tags };
});

const weakest = (model) => model.scores[model.worst];
const weakestName = (suite, row) => suite.conditions[row.worst].name;
const baselineOf = (suite) => suite.conditions.findIndex(({ role }) => role === "baseline");
const countedOf = (suite) =>
  [...suite.conditions.keys()].filter((at) => suite.conditions[at].role === "counted");
const severalCounted = (suite) => countedOf(suite).length > 1;
const byWeakest = (suite) => suite.rankBy === "worst" && severalCounted(suite);
const overallTitle = (suite) => (baselineOf(suite) < 0 ? suite.metric : "mPC");
const seedsOf = (suite, group) => group.members.map((at) => suite.models[at]);
const isGroup = (row) => "members" in row;

/** The rows that cannot be told from the first of these models or groups. */
const rivalsOf = (rows) => rows.slice(1).filter((row) => row.tied || row.rank === 1);

/** Each of a column's scores minus the median of the others, as `behind_peers` has it. */
function againstPeers(scores) {
  const sorted = defined(scores).sort((a, b) => a - b);
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  const peers = (value) => (value <= low ? high : low);
  return scores.map((value) => (value == null || sorted.length < 2 ? null : value - peers(value)));
}

/** By condition, and then by model. */
const peerGaps = (suite) =>
  (suite.peerGaps ??= suite.conditions.map((_, at) =>
    againstPeers(suite.models.map(({ scores }) => scores[at])),
  ));

/** What a command, and the address, call a model or a group. */
const wordFor = (row) => row.word ?? row.label;

/** A line for a POSIX shell. `flags` are [flag, value, flag, value, ...]. */
function commandLine(name, operands, flags) {
  const quoted = (word) =>
    /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
  const looksLikeFlag = operands.some((word) => word.startsWith("-"));
  const words = looksLikeFlag ? [...flags, "--", ...operands] : [...operands, ...flags];
  return ["gridrank", name, ...words.map(quoted)].join(" ");
}
