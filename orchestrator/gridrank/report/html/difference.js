// The difference of two scores, with its intervals and its finding. This is the step for one pair
// of `statistics/pairs.py`, `welch.py`, `replicates.py` and `rank/compare.py`, and must change with
// them. `comparing.py` has done all that concerns one side alone.

const ROUNDING = 1e-9;
const NO_VARIANCE = { variance: 0, freedom: Infinity };

const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer;
const sevenDigits = (value) => Number(value.toPrecision(7));

function unpackedScore([value, noise, ofSeeds]) {
  const [draws, scale, grain, freedom] = noise ?? [];
  const [std, variance, seedFreedom, twice = 0] = ofSeeds ?? [];
  return {
    value,
    std,
    twice,
    noise: noise && { draws: [...new Int16Array(bytesOf(draws))], scale, grain, freedom },
    seeds: ofSeeds ? { variance, freedom: seedFreedom } : NO_VARIANCE,
  };
}

/** Student's t, from a table of it against the degrees of freedom. */
function critical([freedoms, values], freedom) {
  const above = freedoms.findIndex((known) => known > freedom);
  if (above <= 0) return values.at(above);
  const share = (freedom - freedoms[above - 1]) / (freedoms[above] - freedoms[above - 1]);
  return values[above - 1] + share * (values[above] - values[above - 1]);
}

/** How the difference varies with the samples. A side without draws is taken to be steady. */
function sampleTerm(first, second) {
  const covariance = (a, b) => {
    if (!a || !b) return 0;
    const n = a.draws.length;
    const products = sum(a.draws.map((draw, at) => draw * b.draws[at]));
    return ((products - (sum(a.draws) * sum(b.draws)) / n) * a.scale * b.scale) / (n - 1);
  };
  const seen =
    covariance(first, first) + covariance(second, second) - 2 * covariance(first, second);
  const noises = defined([first, second]);
  return {
    variance: Math.max(seen, 0) + sum(noises.map(({ grain }) => grain ** 2)),
    freedom: Math.min(...noises.map(({ freedom }) => freedom)),
  };
}

function welchReach(student, samples, twice, a, b) {
  const squared = ({ variance, freedom }) => critical(student, freedom) ** 2 * variance;
  const terms = [{ ...samples, variance: Math.max(samples.variance - twice, 0) }, a, b];
  const variance = sum(terms.map((term) => term.variance));
  const doubt = sum(terms.map((term) => term.variance ** 2 / term.freedom));
  const welch = squared({ variance, freedom: variance ** 2 / (doubt || 1) });
  return Math.sqrt(Math.max(welch, Math.abs(squared(a) - squared(b)), squared(samples)));
}

/** Half the width of the interval, or null if there is none. */
function reachOf(student, a, b, areGroups) {
  const samples = sampleTerm(a.noise, b.noise);
  if (!areGroups.some(Boolean))
    return a.noise && b.noise
      ? Math.sqrt(samples.variance) * critical(student, samples.freedom)
      : null;
  if ([a, b].some(({ std }, n) => areGroups[n] && std == null)) return null; // a single seed
  const reach = welchReach(student, samples, a.twice + b.twice, a.seeds, b.seeds);
  const ofSeeds = !a.noise === !b.noise ? 0 : welchReach(student, NO_VARIANCE, 0, a.seeds, b.seeds);
  return Math.max(reach, ofSeeds) || null;
}

function findingOf({ delta, joint, unmeasured }, sign) {
  if (delta == null) return "undefined";
  const [least, most] = extent((joint ?? [delta]).map((end) => -sign * end));
  if (least > ROUNDING && !unmeasured) return "worse";
  if (most < -ROUNDING && !unmeasured) return "better";
  return Math.abs(delta) > ROUNDING ? "unclear" : "same";
}

/** Each score of the two sides that `comparing.py` has packed. */
function changesBetween(suite, sides, areGroups) {
  const { scores, student, widest } = suite.comparing;
  const [hasGroup, most] = [areGroups.some(Boolean), widest ?? Infinity];
  return scores.map((condition, n) => {
    const [a, b] = sides.map((side) => side.scores[n] && unpackedScore(side.scores[n]));
    const delta = a && b ? b.value - a.value : null;
    const [interval, joint] = [1, 2].map((column) => {
      const reach =
        delta == null || !student ? null : reachOf([student[0], student[column]], a, b, areGroups);
      if (reach == null) return null;
      const [low, high] = [
        Math.max(-most, sevenDigits(delta - reach)),
        Math.min(most, sevenDigits(delta + reach)),
      ];
      return hasGroup ? [Math.min(delta, low), Math.max(delta, high)] : [low, high];
    });
    const change = {
      name: suite.conditions[condition]?.name ?? "overall",
      values: [a?.value, b?.value],
      stds: hasGroup ? [a?.std, b?.std] : null,
      delta,
      interval,
      joint,
      unmeasured: hasGroup && delta != null && !joint,
    };
    return { ...change, finding: findingOf(change, suite.sign) };
  });
}
