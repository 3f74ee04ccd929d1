// Package openstack is the os-nova driver: it scales pools of Nova servers, with the help of Keystone,
// Glance, Neutron, Cinder and Octavia.
package openstack

import "github.com/nomad-cloud-target/nomad-cloud-target/cloud"

// maxUserData is the most bytes whose base64 fits Nova's 65535 characters.
const maxUserData = 65535 / 4 * 3

// Driver returns the os-nova driver.
func Driver() cloud.Driver {
	return cloud.Driver{
		Name:          "os-nova",
		MaxUserData:   maxUserData,
		NewAccount:    func() cloud.Account { return &account{} },
		NewServerSpec: func() cloud.ServerSpec { return &serverSpec{} },
		Guide:         guide,
	}
}
