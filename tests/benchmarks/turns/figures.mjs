// Taking rounds in turn, and what is reported of them.

/**
 * Runs each contender's round `rounds` times, starting one further on each time, so that a slow
 * spell of the machine falls on all alike. Gives each one's rounds joined: numbers are summed, and
 * lists put end to end.
 */
export async function interleave(rounds, contenders) {
  const names = Object.keys(contenders);
  const totals = Object.fromEntries(names.map((name) => [name, {}]));
  for (let round = 0; round < rounds; round++) {
    for (const name of names.map((_, place) => names[(place + round) % names.length])) {
      const total = totals[name];
      for (const [key, value] of Object.entries(await contenders[name]())) {
        total[key] = Array.isArray(value)
          ? value.concat(total[key] ?? [])
          : value + (total[key] ?? 0);
      }
    }
  }
  return totals;
}

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];
}

export const median = ({ times }) => quantile(times, 0.5);
export const p99 = ({ times }) => quantile(times, 0.99);
export const perSecond = ({ times, seconds }) => times.length / seconds;
export const bytesEach = ({ times, bytes }) => bytes / times.length;
export const cpuEach = ({ times, cpu }) => cpu / times.length;

/** Three significant digits, or all that are before the point. */
export function shown(number) {
  const digits = number < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
  return number.toLocaleString("en", digits);
}

export const ratioAtMost = (limit) => ({ of: "ratio", is: "at most", limit });
export const ratioAtLeast = (limit) => ({ of: "ratio", is: "at least", limit });
export const under = (limit) => ({ of: "value", is: "under", limit });

/** `against` is what the value is divided by, as its name and its value. */
export function figure(what, value, unit, { against, target } = {}) {
  const row = { what, value, unit };
  if (against) {
    Object.assign(row, { against: against[0], base: against[1], ratio: value / against[1] });
  }
  if (target) {
    const [found, { limit }] = [row[target.of], target];
    const met = { "at most": found <= limit, "at least": found >= limit, under: found < limit };
    row.target = { ...target, met: met[target.is] };
  }
  return row;
}

export function table(figures) {
  const line = ({ what, value, unit, against, base, ratio, target }) => {
    const amount = (number) => `${shown(number)} ${unit}`.trim();
    const limit = target && (target.of === "ratio" ? `${target.limit}` : amount(target.limit));
    const cells = [
      what,
      amount(value),
      against ? `${against}: ${amount(base)}` : "",
      against ? shown(ratio) : "",
      target ? `${target.is} ${limit}: ${target.met ? "met" : "**missed**"}` : "",
    ];
    return `| ${cells.join(" | ")} |`;
  };
  const head = ["| Figure | Triggerfish | Against | Ratio | Target |", "|---|---|---|---|---|"];
  return [...head, ...Object.values(figures).map(line)].join("\n");
}
