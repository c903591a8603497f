// What an entry of /wafers says about shipping, as the page and the report put it.

// The API calls every wafer `released` that nothing holds, and people only one that was held.
export function stateOf({ wafer, state, no_map: noMap, map_fault: fault, by_release: isReleased }) {
  if (state !== "released") return state;
  if (fault || (noMap && wafer)) return "no map";
  return isReleased ? "released" : "ready";
}

export const mayShip = (entry) => ["ready", "released"].includes(stateOf(entry));

// A wafer's map is of all its steps. Until it has one, the counts are of this step.
export const countsOf = ({ dies, good, chips, accepted }) =>
  dies === null ? { dies: chips, good: accepted } : { dies, good };
