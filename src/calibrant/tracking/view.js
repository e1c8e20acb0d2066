// Each column and run is offered once, so that what the user then hides or folds stays so.
function showView(experiment, view) {
  const read = (key) => JSON.parse(localStorage.getItem(key)) ?? {};
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`;
  const own = read(key);
  const offered = read(`calibrant.${key}`);
  const added = view.selectedColumns.filter((name) => !offered.selectedColumns?.includes(name));
  const wasLeft = (name) =>
    JSON.stringify(own[name]) === JSON.stringify(offered[name]) || !offered[name];

  const state = { ...view, ...own };
  state.selectedColumns = [...new Set([...(own.selectedColumns ?? []), ...added])];
  state.runsExpanded = { ...view.runsExpanded, ...own.runsExpanded };
  for (const name of ["columnOrder", "columnWidths"].filter(wasLeft)) state[name] = view[name];
  localStorage.setItem(key, JSON.stringify(state));
  localStorage.setItem(`calibrant.${key}`, JSON.stringify(view));
  // Or MLflow's assistant opens over a third of the table.
  localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
  // Or a run's page would have the menu for language models, which has no Models tab.
  if (!offered.selectedColumns) localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');

  // Under Compare, three previews would leave the list of files no width at all.
  const preview = 'div[style*="flex: 1 1"][style*="border-bottom"]';
  document.head.appendChild(document.createElement("style")).textContent = `
    div:has(> div + div > div > ${preview}) > div:first-child { min-width: 12rem; }
    ${preview} { min-width: 16rem !important; }`;
}
