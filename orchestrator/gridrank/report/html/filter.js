// The filter, and the tags by which it can choose.

const MOST_TAGS = 6;

/** A row's sets of [name, value] pairs. It has several if several files have its bytes. */
const tagsOf = (row) => (row.tags ?? []).map((number) => data.records[number]);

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

/** A test for rows of {label, tags} that fit any of the comma-separated terms. */
function matcher(query) {
  const terms = query
    .toLowerCase()
    .split(",")
    .map((term) => term.trim())
    .filter(Boolean);
  return (row) => {
    const sets = row.tags?.length ? tagsOf(row) : [[]];
    const fits = (term) => sets.some((tags) => fitsTerm(term, row.label, tags));
    return !terms.length || terms.some(fits);
  };
}
