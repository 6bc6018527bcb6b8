"""CI on GitHub: logs, outputs, re-runs and our own check runs."""

from collections.abc import Iterator
from typing import Any

from stackland.core.outbox.writes import CheckRun, RunAgain
from stackland.core.repos.pulls import RepoFacts
from stackland.github.errors import Declined
from stackland.github.session import Session


class CiClient:
    def __init__(self, session: Session, repo: RepoFacts) -> None:
        self._session = session
        self._url = f"/repos/{repo.name}"

    def log(self, job_id: int) -> Iterator[bytes]:
        return self._session.download(f"{self._url}/actions/jobs/{job_id}/logs")

    def output(self, run_id: int) -> str:
        """A check run's own report, then each of its failure annotations in the manner of a compiler."""
        url = f"{self._url}/check-runs/{run_id}"
        output = self._session.call("GET", url).body["output"]
        parts = [output.get(field) for field in ("title", "summary", "text")]
        for page in self._session.pages(f"{url}/annotations") if output.get("annotations_count") else ():
            parts += [
                f"{note['path']}:{note['start_line']}: error: {note['message'] or note['title'] or ''}"
                for note in page
                if note["annotation_level"] == "failure"
            ]
        return "\n".join(part for part in parts if part)

    def is_job(self, run_id: int) -> bool:
        try:
            self._session.get(f"{self._url}/actions/jobs/{run_id}")
        except Declined as error:
            if error.status == 404:
                return False
            raise
        return True

    def run_again(self, what: RunAgain) -> None:
        route = (
            f"jobs/{what.job_id}/rerun" if what.job_id else f"runs/{what.workflow_run_id}/rerun-failed-jobs"
        )
        self._session.call("POST", f"{self._url}/actions/{route}")

    def unfinished_runs(self, branch: str, sha: str) -> list[int]:
        pages = self._session.pages(f"{self._url}/actions/runs", {"branch": branch, "head_sha": sha})
        return [run["id"] for page in pages for run in page["workflow_runs"] if run["status"] != "completed"]

    def disabled_workflows(self) -> set[str]:
        """Their files."""
        pages = self._session.pages(f"{self._url}/actions/workflows", cached=True)
        return {w["path"] for page in pages for w in page["workflows"] if w["state"].startswith("disabled")}

    def cancel(self, workflow_run_id: int) -> None:
        self._session.call("POST", f"{self._url}/actions/runs/{workflow_run_id}/cancel")

    def find_check_run(self, check: CheckRun, external_id: str) -> int | None:
        params = {"check_name": check.name, "filter": "all"}
        for page in self._session.pages(f"{self._url}/commits/{check.sha}/check-runs", params):
            for item in page["check_runs"]:
                if item["external_id"] == external_id:
                    return int(item["id"])
        return None

    def run_ids(self, sha: str, name: str, app_id: int | None = None) -> set[int]:
        """Every attempt of one check on a commit. GitHub filters by an App even if it will not name it."""
        params: dict[str, str | int] = {"check_name": name, "filter": "all"}
        params |= {"app_id": app_id} if app_id else {}
        pages = self._session.pages(f"{self._url}/commits/{sha}/check-runs", params)
        return {run["id"] for page in pages for run in page["check_runs"]}

    def write_check_run(self, check: CheckRun, external_id: str, run_id: int | None) -> int:
        annotations = [
            {
                "path": note.path,
                "start_line": note.line,
                "end_line": note.line,
                "annotation_level": note.level,
                "title": note.title,
                "message": note.message,
                **({"raw_details": note.details} if note.details else {}),
            }
            for note in check.annotations
        ]
        output = {
            "title": check.title,
            "summary": check.summary,
            "text": check.text,
            "annotations": annotations,
        }
        body: dict[str, Any] = {"name": check.name, "status": check.status, "output": output}
        body |= {"conclusion": check.conclusion} if check.conclusion else {}
        body |= {"details_url": check.url} if check.url else {}
        if run_id:
            self._session.call("PATCH", f"{self._url}/check-runs/{run_id}", body=body)
            return run_id
        body |= {"head_sha": check.sha, "external_id": external_id}
        return int(self._session.call("POST", f"{self._url}/check-runs", body=body).body["id"])
