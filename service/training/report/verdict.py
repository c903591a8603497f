"""Whether a version went live, and why."""

from service.training.report.markup import Html, each, fill
from service.training.trainer import TrainingRun


def verdict(run: TrainingRun, live_version: str | None, promote_command: str) -> Html:
    is_live, objections = live_version == run.artifact.version, run.objections
    other = f"Version {live_version} stays live." if live_version else "No version is live."
    if is_live and objections:
        tone, title = "warning", "Live, against advice"
        why = "It was promoted by request, and decides chips on the line, although:"
    elif is_live:
        tone, title, why = "live", "Live", "It passed the checks, and decides chips on the line."
    elif objections:
        tone, title, why = "held", "Held back", "It did not go live, because:"
    else:
        tone, title = "waiting", "Not live"
        why = "It passed the checks, but has not been promoted."

    reasons = each("<li>{}</li>", ([f"{text[0].upper()}{text[1:]}."] for text in objections))
    how = f"{other} To put this one on the line{' anyway' if objections else ''}:"
    return fill(
        '<section class="wide verdict {}"><h2>{}</h2><p>{}</p>{}{}<small>This is how it stood '
        "after training. <code>chipqa models list</code> shows what is live now.</small></section>",
        tone,
        title,
        why,
        fill("<ul>{}</ul>", reasons) if objections else "",
        "" if is_live else fill("<p>{} <code>{}</code></p>", how, promote_command),
    )
