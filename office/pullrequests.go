package office

import (
	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
)

// PullRequests returns every pull request, oldest first, without its diff. The caller must not change them.
func PullRequests(s State) []*api.PullRequest {
	return lists.Map(storedRows[*rows.PullRequest](read(s)), (*rows.PullRequest).GetPullRequest)
}
