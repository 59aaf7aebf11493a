// The filter, and the tags by which it can choose.

const MOST_TAGS = 6;

/** A row's sets of [name, value] pairs. It has several if several files have its bytes. */
const tagsOf = (row) => (row.tags ?? []).map((number) => data.records[number]);

const tagText = (row) => (tagsOf(row)[0] ?? []).map((tag) => tag.join("=")).join(" ");

function tagLine(row) {
  const [tags = []] = tagsOf(row);
  const words = tags.slice(0, MOST_TAGS).map(([name, value]) => `${name}=${value}`);
  if (tags.length > MOST_TAGS) words.push("…");
  return words.length > 0 && html("small", { class: "tags" }, words.join(" "));
}

/** As in `--where`: `03` is `3`, but a long seed is not rounded into another. */
const sameValue = (a, b) =>
  a === b || (a && b && Number(a) === Number(b) && Math.abs(a) <= Number.MAX_SAFE_INTEGER);

/** Each word that names one of the tags must have its value, and the label must hold the rest. */
function fitsTerm(term, label, tags) {
  if (tags.some(([name, value]) => `${name}=${value}`.toLowerCase() === term)) return true;
  const rest = [];
  for (const word of term.split(" ")) {
    const tag = tags.find(([name]) => word.startsWith(`${name.toLowerCase()}=`));
    if (!tag) rest.push(word);
    else if (!sameValue(tag[1].toLowerCase(), word.slice(tag[0].length + 1))) return false;
  }
  return label.toLowerCase().includes(rest.join(" ").trim());
}

const modelLabels = new Set(
  [...overview, ...data.suites.flatMap(({ rows }) => rows)].map(({ label }) => label),
);
const groupLabels = data.suites.flatMap(({ groups }) => groups.map(({ label }) => label));
const textsWithCommas = [
  ...modelLabels,
  ...groupLabels,
  ...data.suites.flatMap(({ rows }) => rows.flatMap(tagsOf).flat()).map((tag) => tag.join("=")),
]
  .filter((text) => text.includes(","))
  .map((text) => text.toLowerCase());

/** Commas part the terms, but for those that stand in a label or a tag. */
function termsOf(query) {
  const [pieces, terms] = [query.split(","), []];
  const isWhole = (n) => {
    const joined = pieces.slice(0, n).join(",").trim().replace(/\*$/, "").toLowerCase();
    const lastWord = joined.split(" ").at(-1);
    const isTag = /=.*,/.test(lastWord);
    return textsWithCommas.some((text) => text.includes(joined) || (isTag && text === lastWord));
  };
  while (pieces.length) {
    let taken = pieces.length;
    while (taken > 1 && !(pieces[taken - 1].trim() && isWhole(taken))) taken--;
    terms.push(pieces.splice(0, taken).join(",").trim());
  }
  return terms.filter(Boolean);
}

/**
 * A test for rows of {label, tags} that fit any term. A term that is one of the `labels` picks
 * that row alone, unless it is given a closing `*`.
 */
function matcher(query, labels = modelLabels) {
  const tests = termsOf(query).map((term) => {
    if (labels.has(term)) return (row) => row.label === term;
    const part = term.toLowerCase().replace(/\*$/, "");
    return (row) =>
      (row.tags?.length ? tagsOf(row) : [[]]).some((tags) => fitsTerm(part, row.label, tags));
  });
  return (row) => !tests.length || tests.some((test) => test(row));
}

/** A group passes by its own label or tags, or by those of any of its seeds. */
function groupMatcher(query) {
  const matches = matcher(query, new Set([...modelLabels, ...groupLabels]));
  return (suite) => (group) => [group, ...seedsOf(suite, group), ...group.missing].some(matches);
}

/** The query with each whole label taken as a part of one. */
const loosened = (query) =>
  termsOf(query)
    .map((term) => (modelLabels.has(term) || groupLabels.includes(term) ? `${term}*` : term))
    .join(", ");
