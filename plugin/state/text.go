package state

import "time"

// Note is something that the operator should know. Its text stays the same for as long as it is true.
type Note struct {
	Subject string // a server's or node's name
	Text    string
	Warning bool
}

func ShortID(id string) string { return id[:min(len(id), 8)] }

// Clock writes a time of day for people.
func Clock(t time.Time) string { return t.UTC().Format("15:04:05 UTC") }
