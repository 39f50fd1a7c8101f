package spec

import (
	"fmt"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
)

const (
	// MaxDriveFiles leaves half of the drive's versions to the workers.
	MaxDriveFiles = 1000
	// MaxDriveSize is the most bytes in all the files under a firm's `drive`.
	MaxDriveSize = 1 << 30
)

// checkDrive checks the files that are on the drive from the start. An error's key is "drive.SPACE".
func checkDrive(firm *api.FirmSpec) error {
	if len(firm.GetDrive()) > MaxDriveFiles {
		return yamlfile.Fieldf("drive", "has more than the limit of %d files; put some in an archive", MaxDriveFiles)
	}
	seen, total := map[string]bool{}, int64(0)
	for _, ref := range firm.GetReferences() {
		seen["board/"+ref.GetName()] = true
	}
	for _, ref := range firm.GetDrive() {
		space, _, _ := strings.Cut(ref.GetName(), "/")
		total += ref.GetBlob().GetSize()
		if err := CheckDriveFile(ref.GetName(), ref.GetBlob().GetSize(), total, seen); err != nil {
			return yamlfile.Fieldf("drive."+space, "%v", err)
		}
	}
	return nil
}

// CheckDriveFile checks one file that is on the drive from the start, and adds its path to seen. total includes its size.
func CheckDriveFile(path string, size, total int64, seen map[string]bool) error {
	space, name, _ := strings.Cut(path, "/")
	switch err := CheckSpace(space); {
	case err != nil:
		return err
	case !IsFileName(name):
		return fmt.Errorf("%s can't be a name on the drive: %s; rename the file", yamlfile.Quote(name), FileNameRule)
	case seen[path]:
		return fmt.Errorf("two files would both be %s; rename one", path)
	case size > MaxFileSize:
		return fmt.Errorf("%s is over the limit of %d MiB; split it", name, MaxFileSize>>20)
	case total > MaxDriveSize:
		return fmt.Errorf("with %s, the drive's files are over the limit of %d GiB in all; leave some out", name, MaxDriveSize>>30)
	}
	seen[path] = true
	return nil
}
