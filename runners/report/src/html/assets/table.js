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

// Every word must occur. A name in quotes finds that tensor alone.
function searching(text) {
  const exact = text.match(/^"(.*)"$/s)?.[1];
  const words = text.toLowerCase().split(/\s+/);
  return (row) => (exact === undefined ? words.every((word) => row.text.includes(word)) : row.name === exact);
}

function addTable(section, rows, id) {
  const card = section.querySelector('.tensors');
  const [search, filter, count, body, more] = ['input', 'select', 'output', 'tbody', '.more'].map((it) =>
    card.querySelector(it),
  );
  // The controls and the rows are both drawn from this. It is kept in the history, so Back restores both.
  const view = { search: '', filter: '', key: 'status', direction: 1, limit: ROWS_AT_A_TIME, ...history.state?.[id] };

  function draw() {
    [search.value, filter.value] = [view.search, view.filter];
    // The file may have been written anew since, and lack that choice.
    filter.value ||= '';
    card.querySelector('[aria-sort]')?.removeAttribute('aria-sort');
    card.querySelector(`th.${view.key}`).setAttribute('aria-sort', view.direction > 0 ? 'ascending' : 'descending');
    const found = rows.filter((row) => !filter.value || isOfKind(row, filter.value)).filter(searching(view.search));
    body.replaceChildren(...found.sort(ordering(view.key, view.direction)).slice(0, view.limit).map(tensorRow));
    count.textContent = `${found.length.toLocaleString('en')} of ${rows.length.toLocaleString('en')}`;
    more.hidden = found.length <= view.limit;
  }

  function change(changes) {
    Object.assign(view, { limit: ROWS_AT_A_TIME }, changes);
    draw();
    history.replaceState({ ...history.state, [id]: view }, '');
  }

  for (const kind of [...STATUSES, 'output'].filter((it) => rows.some((row) => isOfKind(row, it)))) {
    filter.add(new Option(kind));
  }
  search.addEventListener('input', () => change({ search: search.value }));
  filter.addEventListener('input', () => change({ filter: filter.value }));
  more.addEventListener('click', () => change({ limit: 3 * view.limit }));
  for (const button of card.querySelectorAll('th button')) {
    const key = button.value;
    const worstFirst = ['accumulated', 'local', 'max_abs'].includes(key) ? -1 : 1;
    button.addEventListener('click', () => change({ key, direction: key === view.key ? -view.direction : worstFirst }));
  }
  section.addEventListener('lookup', ({ detail: index }) => {
    change({ search: `"${rows[index].name}"`, filter: '' });
    const name = body.querySelector('.name');
    name.click();
    name.focus({ preventScroll: true });
    card.scrollIntoView({ block: 'center' });
  });
  draw();
}

document.querySelectorAll('.accuracy').forEach((section, id) => {
  const rows = JSON.parse(section.querySelector('.rows').textContent);
  rows.forEach((row, index) => {
    row.index = index;
    row.text = [row.name, row.node, row.op, row.reason].join('\n').toLowerCase();
    for (const key of ['accumulated', 'local']) row[key] &&= Number(row[key]);
  });
  fillScope(section.querySelector('.tree'), scopesOf(rows), LINES_AT_A_TIME);
  addTable(section, rows, id);
});
