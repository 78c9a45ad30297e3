// Runs the cases of a loaded wasm module whose names contain `filter`. A failing one ends the run.
export async function runCases(wasm, { filter, seeds }, say) {
  await say(`adapter: ${await wasm.open()}`);
  const cases = [
    ...wasm.single().map((name) => [name, 0]),
    ...wasm.seeded().flatMap((name) => Array.from({ length: seeds }, (_, seed) => [name, seed])),
  ].filter(([name]) => name.includes(filter));
  if (cases.length === 0) {
    throw new Error(`no case is named ${filter}`);
  }
  for (const [name, seed] of cases) {
    await say(`${name}, seed ${seed}`, "");
    const start = performance.now();
    await wasm.run(name, seed);
    await say(`: ok in ${((performance.now() - start) / 1000).toFixed(1)} s`);
  }
  await say(`${cases.length} cases passed`);
}
