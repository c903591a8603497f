// A model as GET /model describes it, with its tests ready to be looked up, listed and named.

export function withTests(model) {
  const ranks = new Map(model.ranking.map((rank) => [rank.test, rank]));
  const [required, fitted] = [new Set(model.tests), new Set(model.fitted_tests)];
  const profiles = new Map(
    model.profiles.map((profile) => {
      const { name } = profile;
      return [
        name,
        { ...ranks.get(name), ...profile, isRequired: required.has(name), isFitted: fitted.has(name) },
      ];
    }),
  );

  // An STDF test is known by its number, and has a title. The log may hold tests of other models.
  function label(test) {
    const title = profiles.get(test)?.title;
    return title && !test.includes(title) ? `${test} ${title}` : test;
  }
  const unit = (test) => profiles.get(test)?.unit;

  return {
    ...model,
    // The log may name any test, even `constructor`.
    limits: Object.assign(Object.create(null), model.limits),
    ranges: Object.assign(Object.create(null), model.ranges),
    ranked: [...new Set([...ranks.keys(), ...profiles.keys()])], // every known test, the most useful first
    profile: (test) => profiles.get(test),
    // With no fit, the probability is the same for every chip, and the threshold decides nothing.
    isLimitsOnly: !fitted.size,
    label,
    unit,
    labelWithUnit: (test) => (unit(test) ? `${label(test)} (${unit(test)})` : label(test)),
  };
}
