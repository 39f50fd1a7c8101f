package office

import (
	"holdco/api"
	"holdco/office/internal/rows"
)

// LatestBlobs returns the blobs that the next push, release or save of the cluster replaces. Any may be nil.
func LatestBlobs(s State) []*api.Blob {
	return append([]*api.Blob{Bundle(s), Site(s).Blob}, read(s).productionStatus().blobs...)
}

// DriveBlobs returns the blob of every version of every file.
func DriveBlobs(s State) (blobs []*api.Blob) {
	for _, row := range storedRows[*rows.File](read(s)) {
		blobs = append(blobs, row.GetFile().GetBlob())
	}
	return blobs
}
