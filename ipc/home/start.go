package home

// StartReport returns the file in which qmgr tells `barge start` what a registry file has changed.
func (d Dir) StartReport() string { return d.join("run/start.json") }
