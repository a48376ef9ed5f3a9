// The table of tensors. It searches and sorts all rows, and shows the first few.

const ROWS_AT_A_TIME = 50;
const STATUSES = ['culprit', 'fail', 'inherited', 'unchecked', 'unmatched', 'pass'];

// Each column's first click puts the worst on top, and rows with no figure always come last.
function ordering(key, direction) {
  const value = (row) => (key === 'status' ? STATUSES.indexOf(row.status) : row[key]);
  return (first, second) => {
    const [a, b] = [value(first), value(second)];
    return (a === null) - (b === null) || direction * ((a > b) - (a < b));
  };
}

function tableRow(row) {
  const name = element('td', 'wide', element('span', 'name', row.name));
  if (row.node && !row.name.startsWith(row.node)) name.append(element('div', 'faint', `from ${row.node}`));
  if (row.reason) name.append(element('div', 'faint', row.reason));
  const figures = [heat(row.accumulated), heat(row.local), row.cosine?.toFixed(6) ?? '–', figure(row.max_abs)];
  return element(
    'tr',
    '',
    element('td', 'number faint', row.index + 1),
    name,
    element('td', '', row.op),
    element('td', '', element('span', `badge ${row.status}`, row.status)),
    ...figures.map((it) => element('td', 'number', it)),
  );
}

function addTable(section, rows) {
  const card = section.querySelector('.tensors');
  const [search, status, count, body, more] = ['input', 'select', 'output', 'tbody', '.more'].map((it) =>
    card.querySelector(it),
  );
  const texts = rows.map((row) => [row.name, row.node, row.op, row.reason].join('\n').toLowerCase());
  let [sortKey, direction] = ['status', 1];
  let sorted = [...rows].sort(ordering(sortKey, direction));

  function show(limit = ROWS_AT_A_TIME, only = null) {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (row) =>
      (!status.value || row.status === status.value) && words.every((word) => texts[row.index].includes(word));
    const found = only ?? sorted.filter(matches);
    body.replaceChildren(...found.slice(0, limit).map(tableRow));
    count.textContent = `${found.length.toLocaleString('en')} of ${rows.length.toLocaleString('en')}`;
    more.hidden = found.length <= limit;
    more.onclick = () => show(3 * limit);
  }

  card.querySelector('th.status').setAttribute('aria-sort', 'ascending');
  for (const name of STATUSES.filter((it) => rows.some((row) => row.status === it))) status.add(new Option(name));
  for (const control of [search, status]) control.addEventListener('input', () => show());
  for (const button of card.querySelectorAll('th button')) {
    button.addEventListener('click', () => {
      const worstFirst = ['accumulated', 'local', 'max_abs'].includes(button.value) ? -1 : 1;
      [sortKey, direction] = [button.value, button.value === sortKey ? -direction : worstFirst];
      card.querySelector('[aria-sort]')?.removeAttribute('aria-sort');
      button.parentElement.setAttribute('aria-sort', direction > 0 ? 'ascending' : 'descending');
      sorted = [...rows].sort(ordering(sortKey, direction));
      show();
    });
  }
  section.addEventListener('lookup', ({ detail: index }) => {
    [search.value, status.value] = [rows[index].name, ''];
    show(1, [rows[index]]);
    card.scrollIntoView({ block: 'center' });
  });
  show();
}

for (const section of document.querySelectorAll('.accuracy')) {
  const rows = JSON.parse(section.querySelector('.rows').textContent);
  rows.forEach((row, index) => {
    row.index = index;
    for (const key of ['accumulated', 'local']) row[key] &&= Number(row[key]);
  });
  fillScope(section.querySelector('.tree'), scopesOf(rows), LINES_AT_A_TIME);
  addTable(section, rows);
}
