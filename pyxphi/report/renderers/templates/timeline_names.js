// Shortens names so that they can still be told apart.

// For each name, the first character that no other name has in that place after the same beginning.
function firstDifferences(names) {
  const sorted = [...new Set(names)].sort();
  const shared = (name, other = "") => {
    let length = 0;
    while (length < name.length && name[length] === other[length]) length++;
    return Array.from(name.slice(0, length)).length;
  };
  return new Map(sorted.map((name, at) => (
    [name, Math.max(shared(name, sorted[at - 1]), shared(name, sorted[at + 1]))]
  )));
}

// Keeps `count` characters: the beginning, and those around the first difference or else the end.
function abbreviated(data, name, count) {
  const characters = Array.from(name);
  if (characters.length <= count) return name;
  const [head, difference] = [Math.floor(count / 3), data.firstDifferences.get(name) ?? 0];
  const rest = count - head;
  const wanted = difference < head ? Infinity : Math.max(difference - (rest >> 1), head);
  const start = Math.min(wanted, characters.length - rest);
  const [beginning, part] = [characters.slice(0, head), characters.slice(start, start + rest)];
  return [...beginning, start > head ? "…" : "", ...part, start + rest < characters.length ? "…" : ""].join("");
}
