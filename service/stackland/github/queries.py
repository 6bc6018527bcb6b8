"""Every GraphQL document that the bot sends."""

from collections.abc import Iterable

_ACTOR = "author { __typename login }"
_REPO = "databaseId isPrivate defaultBranchRef { name }"
_MORE = "pageInfo { hasNextPage endCursor }"
_EARLIER = "pageInfo { hasPreviousPage startCursor }"
_POST = f"id fullDatabaseId body url lastEditedAt {_ACTOR} reactionGroups {{ content viewerHasReacted }}"
_COMMENTS = f"{_EARLIER} nodes {{ {_POST} createdAt }}"
_REVIEWS = f"{_MORE} nodes {{ {_POST} state submittedAt commit {{ oid }} }}"
_THREADS = f"{_MORE} nodes {{ isResolved path }}"
_SUITES_PER_PAGE = ", $suites: Int = 50"
_RUNS = f"{_MORE} nodes {{ databaseId name status conclusion permalink completedAt }}"
_SUITES = f"""{_MORE} nodes {{
  id databaseId status conclusion updatedAt app {{ databaseId slug }}
  workflowRun {{ databaseId event url workflow {{ databaseId name }} }}
  checkRuns(first: 100, filterBy: {{checkType: LATEST}}) {{ {_RUNS} }}
}}"""
_STATUSES = "status { contexts { context state targetUrl createdAt creator { __typename login } } }"
_CHECKS = f"id oid {_STATUSES} checkSuites(first: $suites) {{ {_SUITES} }}"

_CONVERSATION = f"""
fragment Conversation on PullRequest {{
  id number title body url state isDraft createdAt updatedAt {_ACTOR}
  headRefName headRefOid baseRefName baseRefOid isCrossRepository maintainerCanModify
  headRepository {{ nameWithOwner }}
  headRef {{ target {{ oid }} }}
  mergeCommit {{ oid }}
  labels(first: 100) {{ nodes {{ name }} }}
  comments(last: 20) {{ {_COMMENTS} }}
  reviews(first: 100) {{ {_REVIEWS} }}
}}"""

_GATES = f"""
fragment Gates on PullRequest {{
  timelineItems(last: 100, itemTypes: [
    BASE_REF_CHANGED_EVENT, BASE_REF_FORCE_PUSHED_EVENT, AUTOMATIC_BASE_CHANGE_SUCCEEDED_EVENT
  ]) {{
    nodes {{
      __typename
      ... on BaseRefChangedEvent {{ createdAt previousRefName }}
      ... on AutomaticBaseChangeSucceededEvent {{ createdAt oldBase }}
      ... on BaseRefForcePushedEvent {{ createdAt beforeCommit {{ oid }} }}
    }}
  }}
  reviewRequests(first: 100) {{ nodes {{ requestedReviewer {{ ... on User {{ login }} }} }} }}
  reviewThreads(first: 100) {{ {_THREADS} }}
  authors: commits(first: 100) {{ nodes {{ commit {{ author {{ email user {{ login }} }} }} }} }}
  tip: commits(last: 1) {{ nodes {{ commit {{ {_CHECKS} }} }} }}
}}"""


def pulls(numbers: Iterable[int], *, with_gates: bool) -> str:
    """Reads many pull requests at once, each under the alias `pull<number>`."""
    spreads = "...Conversation ...Gates" if with_gates else "...Conversation"
    fields = " ".join(
        f"pull{number:d}: pullRequest(number: {number:d}) {{ {spreads} }}" for number in numbers
    )
    return (
        f"query($owner: String!, $name: String!{_SUITES_PER_PAGE if with_gates else ''}) "
        f"{{ repository(owner: $owner, name: $name) {{ {_REPO} {fields} }} }}"
        + _CONVERSATION
        + (_GATES if with_gates else "")
    )


def _page(on: str, field: str, arguments: str, selection: str) -> str:
    connection = f"page: {field}({arguments}) {{ {selection} }}"
    return f"query($id: ID!, $cursor: String!) {{ node(id: $id) {{ ... on {on} {{ {connection} }} }} }}"


EARLIER_COMMENTS = _page("PullRequest", "comments", "last: 100, before: $cursor", _COMMENTS)
MORE_REVIEWS = _page("PullRequest", "reviews", "first: 100, after: $cursor", _REVIEWS)
MORE_THREADS = _page("PullRequest", "reviewThreads", "first: 100, after: $cursor", _THREADS)
MORE_SUITES = _page("Commit", "checkSuites", "first: 25, after: $cursor", _SUITES)
MORE_RUNS = _page(
    "CheckSuite", "checkRuns", "first: 100, after: $cursor, filterBy: {checkType: LATEST}", _RUNS
)

COMMENTS_BY_ID = (
    f"query($ids: [ID!]!) {{ nodes(ids: $ids) {{ ... on IssueComment {{ {_POST} createdAt }} }} }}"
)

COMMIT_CHECKS = f"""
query($owner: String!, $name: String!, $oid: GitObjectID!{_SUITES_PER_PAGE}) {{
  repository(owner: $owner, name: $name) {{ isPrivate object(oid: $oid) {{ ... on Commit {{ {_CHECKS} }} }} }}
}}"""

# The two settings of classic protection that its REST route leaves out.
CLASSIC_PROTECTION = """
query($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $branch) { id }
    ref(qualifiedName: $branch) { branchProtectionRule { requiresDeployments } }
  }
}"""

# REST has no route for reacting to a review.
ADD_REACTION = """
mutation($id: ID!, $content: ReactionContent!) {
  addReaction(input: {subjectId: $id, content: $content}) { reaction { content } }
}"""
