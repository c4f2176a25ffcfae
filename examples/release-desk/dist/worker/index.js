// Groups changes by their first label, so that the draft has one heading for each.
export function group(changes) {
  return Object.groupBy(changes, (change) => change.labels[0] ?? "other");
}
