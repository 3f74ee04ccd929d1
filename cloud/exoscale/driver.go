// Package exoscale is the provider for pools of plain Exoscale instances, through egoscale/v3.
//
// Each zone has its own endpoint, which knows only its own instances, and every write answers with an
// operation that may fail later. Labels are replaced whole. The package hides all three from the core.
package exoscale

import "github.com/nomad-cloud-target/nomad-cloud-target/cloud"

// maxUserData is the most bytes that stay under 32768 characters in base64.
const maxUserData = 24573

// Driver returns the exoscale driver.
func Driver() cloud.Driver {
	return cloud.Driver{
		Name:          "exoscale",
		MaxUserData:   maxUserData,
		NewAccount:    func() cloud.Account { return &account{} },
		NewServerSpec: func() cloud.ServerSpec { return &serverSpec{} },
		Guide:         guide,
	}
}
