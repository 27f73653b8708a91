package hostqueue

import (
	"fmt"
	"time"

	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
)

// details are all that is shown of a queue.
type details struct {
	Key        sysv.Key   `json:"key"`
	ID         sysv.Queue `json:"id"`
	Owner      string     `json:"owner"`
	UID        uint32     `json:"uid"`
	GID        uint32     `json:"gid"`
	CreatorUID uint32     `json:"creator_uid"`
	CreatorGID uint32     `json:"creator_gid"`
	Mode       string     `json:"mode"`
	Bytes      int64      `json:"bytes"`
	Size       int64      `json:"size"`
	Messages   int64      `json:"messages"`
	SenderPID  int        `json:"last_sender_pid"`
	ReaderPID  int        `json:"last_receiver_pid"`
	Sent       time.Time  `json:"sent,omitzero"`
	Received   time.Time  `json:"received,omitzero"`
	Changed    time.Time  `json:"changed,omitzero"`
	Kind       kind       `json:"kind"`
	Manager    string     `json:"manager,omitempty"`
	Queue      string     `json:"queue,omitempty"`
	Dir        home.Dir   `json:"dir,omitempty"`
}

func (q queue) details() details {
	return details{
		Key:        q.Key,
		ID:         q.ID,
		Owner:      sysv.UserName(q.Owner),
		UID:        q.Owner,
		GID:        q.Group,
		CreatorUID: q.Creator,
		CreatorGID: q.CreatorGroup,
		Mode:       fmt.Sprintf("%04o", q.Mode),
		Bytes:      q.Bytes,
		Size:       q.Size,
		Messages:   q.Messages,
		SenderPID:  q.LastSender,
		ReaderPID:  q.LastReceiver,
		Sent:       kernelTime(q.Sent),
		Received:   kernelTime(q.Received),
		Changed:    kernelTime(q.Changed),
		Kind:       q.kind,
		Manager:    q.claim.Manager,
		Queue:      q.claim.Queue,
		Dir:        q.claim.Dir,
	}
}

// kernelTime takes the kernel's 0 to mean never.
func kernelTime(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}
