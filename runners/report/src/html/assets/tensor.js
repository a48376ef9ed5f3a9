// One tensor's row in the table, and the details that its name opens.

function tensorDetails({ worst, spread, counts, explained_by: explanation }) {
  const facts = [];
  if (worst) facts.push(['Worst element', `${worst[0]}: target ${worst[2]}, reference ${worst[1]}`]);
  if (counts) {
    const [elements, outside, ...odd] = counts.map((count) => count.toLocaleString('en'));
    facts.push(['Elements', worst ? `${outside} of ${elements} are beyond --atol and --rtol` : `all ${elements} are equal`]);
    for (const [side, title] of [[1, 'Target'], [0, 'Reference']]) {
      const parts = [`mean ${figure(spread[2 * side])}`, `deviation ${figure(spread[2 * side + 1])}`];
      if (odd[side] !== '0') parts.push(`${odd[side]} NaN`);
      if (odd[2 + side] !== '0') parts.push(`${odd[2 + side]} infinite`);
      facts.push([title, parts.join(', ')]);
    }
  } else {
    facts.push(['Elements', 'not compared']);
  }
  if (explanation) facts.push(['Local error', `explained by ${explanation}`]);
  const list = facts.flatMap(([title, text]) => [element('dt', '', title), element('dd', '', text)]);
  const cell = element('td', '', element('dl', 'facts', ...list));
  cell.colSpan = 7;
  return element('tr', 'remarks', element('td', ''), cell);
}

// A name's parts stay whole where its line breaks.
function breakable(name) {
  return name.split(/(?=[/.])/).flatMap((part) => [part, document.createElement('wbr')]);
}

function tensorRow(row) {
  const name = element('button', 'link name', ...breakable(row.name));
  const cell = element('td', 'wide', name);
  if (row.role) cell.append(' ', element('span', 'badge role', row.role));
  const node = row.node && !row.name.startsWith(row.node) ? `from ${row.node}` : '';
  const remarks = [row.form, node, row.reason].filter(Boolean).join(' · ');
  cell.append(element('div', 'faint', element('span', 'narrow', row.op && `${row.op} · `), remarks));
  const figures = [heat(row.accumulated), heat(row.local), row.cosine?.toFixed(6) ?? '–', figure(row.max_abs)];
  const line = element(
    'tr',
    '',
    element('td', 'number faint', row.index + 1),
    cell,
    element('td', 'op', row.op),
    element('td', '', element('span', `badge ${row.status}`, row.status)),
    ...figures.map((it) => element('td', 'number', it)),
  );
  name.ariaExpanded = 'false';
  name.addEventListener('click', () => {
    const opens = name.ariaExpanded === 'false';
    name.ariaExpanded = String(opens);
    if (opens) line.after(tensorDetails(row));
    else line.nextSibling.remove();
  });
  return line;
}
