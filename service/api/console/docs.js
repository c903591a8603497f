// Swagger UI. Only a caller with a key is told the model's tests, so authorizing fetches them.

async function fetchDocument(key) {
  const response = await fetch("openapi.json", { headers: key ? { "X-API-Key": key } : {} });
  return response.json();
}

// A route that is open has copied its example into its form, so it is closed and its form emptied.
async function showExamplesFor(key, { layoutActions, oas3Actions, specActions, specSelectors }) {
  const text = JSON.stringify(await fetchDocument(key));
  for (const { path, method, operation } of specSelectors.operations().toJS()) {
    layoutActions.show(["operations", operation.tags[0], operation.operationId], false);
    oas3Actions.setRetainRequestBodyValueFlag({ value: false, pathMethod: [path, method] });
    oas3Actions.setRequestBodyValue({ value: undefined, pathMethod: [path, method] });
    for (const parameter of operation.parameters ?? []) {
      specActions.changeParam([path, method], parameter.name, parameter.in, undefined);
    }
  }
  specActions.updateSpec(text);
}

const authorize = (original, system) => (schemes) => {
  showExamplesFor(Object.values(schemes)[0]?.value, system);
  return original(schemes);
};

SwaggerUIBundle({
  dom_id: "#swagger-ui",
  spec: await fetchDocument(),
  deepLinking: true,
  defaultModelsExpandDepth: -1, // each route shows its own schemas
  syntaxHighlight: false, // it stalls on a model of a thousand tests
  validatorUrl: null,
  plugins: [() => ({ statePlugins: { auth: { wrapActions: { authorize } } } })],
});
