package novasim

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

const (
	noValidHost = "No valid host was found. There are not enough hosts available."
	poolTag     = cloud.PoolMark + ":"
	novaTime    = "2006-01-02T15:04:05Z"
)

type server struct {
	id, name, zone string
	serial         int
	image          *Image
	flavor         flavor
	networks       []*network
	groups         []string
	tags           []string
	metadata       map[string]string
	userData       []byte
	key            string
	configDrive    bool
	grouped        bool
	namesGroups    bool     // security groups, other than "default" alone
	disks          []volume // to be made

	status, task, fault        string
	created, updated, launched time.Time
	ports                      []*port
	locked, failsDelete        bool

	powered  bool
	lastHook chan struct{} // closed once the latest hook has returned
	course   int           // changes whenever a pending step is overtaken
	listed   []byte        // its entry in a listing, until it changes
}

func (v *server) changed() { v.updated, v.listed = time.Now(), nil }

func (v *server) set(status, task string) {
	v.status, v.task = status, task
	v.course++
	v.changed()
}

// vmState is Nova's inner word for the status, which its refusals use.
func (v *server) vmState() string {
	if state, differs := map[string]string{"BUILD": "building", "SHUTOFF": "stopped", "REBOOT": "active", "SOFT_DELETED": "soft-delete"}[v.status]; differs {
		return state
	}
	return strings.ToLower(v.status)
}

func (v *server) machine() cloudtest.Machine {
	machine := cloudtest.Machine{
		ID: v.id, Name: v.name, Zone: v.zone, Hostname: hostname(v.name), Image: v.image.Name, Size: v.flavor.Name,
		UserData: slices.Clone(v.userData), Labels: maps.Clone(v.metadata), Created: v.created,
	}
	for _, tag := range v.tags {
		if pool, found := strings.CutPrefix(tag, poolTag); found {
			machine.Pool = pool
		}
	}
	if len(v.ports) > 0 {
		machine.Address = v.ports[0].address
	}
	switch {
	case v.task == "deleting" && !v.failsDelete, v.status == "SOFT_DELETED":
		machine.State = cloud.Deleting
	case v.task == "powering-off":
		machine.State = cloud.Stopping
	case v.task == "powering-on", v.status == "REBOOT":
		machine.State = cloud.Changing
	default:
		machine.State = map[string]cloud.State{"BUILD": cloud.Building, "ACTIVE": cloud.Running, "SHUTOFF": cloud.Stopped, "ERROR": cloud.Errored}[v.status]
	}
	return machine
}

var hostnameJoiners, hostnameOthers = regexp.MustCompile(`[ _.]`), regexp.MustCompile(`[^a-z0-9-]`)

// hostname is what the metadata service gives the guest. Nova cuts the name first, and cleans it after.
func hostname(name string) string {
	name = strings.ToLower(name[:min(len(name), 63)])
	name = hostnameOthers.ReplaceAllString(hostnameJoiners.ReplaceAllString(name, "-"), "")
	return strings.Trim(name, "-") + ".novalocal"
}

// view is the server at microversion 2.52, with every field of the real one, so that it costs as much to read.
func (s *Sim) view(v *server, inListing bool) object {
	link := func(rel, path string) object { return object{"rel": rel, "href": s.url + computePath + path} }
	view := object{
		"id": v.id, "name": v.name, "status": v.status, "tenant_id": projectID, "user_id": "0ebfbebbf132459d8fb2c9537796347e",
		"metadata": v.metadata, "tags": append([]string{}, v.tags...), "hostId": "54adfa85bfc3e0dbeedc1d982813e27fa17378754ac7958b9692ea84",
		"image": object{"id": v.image.ID, "links": []object{link("bookmark", "/images/"+v.image.ID)}},
		"flavor": object{"original_name": v.flavor.Name, "vcpus": v.flavor.cores, "ram": v.flavor.ram, "disk": v.flavor.disk,
			"ephemeral": 0, "swap": 0, "extra_specs": object{}},
		"created": v.created.UTC().Format(novaTime), "updated": v.updated.UTC().Format(novaTime),
		"addresses": v.addresses(), "accessIPv4": "", "accessIPv6": "", "progress": 0,
		"links":    []object{link("self", "/servers/"+v.id), link("bookmark", "/servers/"+v.id)},
		"key_name": orNull(v.key), "config_drive": "", "locked": v.locked, "description": nil,
		"OS-DCF:diskConfig": "MANUAL", "OS-EXT-AZ:availability_zone": v.zone,
		"OS-SRV-USG:launched_at": nil, "OS-SRV-USG:terminated_at": nil,
		"OS-EXT-STS:task_state": orNull(v.task), "OS-EXT-STS:vm_state": v.vmState(), "OS-EXT-STS:power_state": 0,
	}
	if v.powered {
		view["OS-EXT-STS:power_state"] = 1
	}
	if v.configDrive {
		view["config_drive"] = "True"
	}
	if !v.launched.IsZero() {
		view["OS-SRV-USG:launched_at"] = v.launched.UTC().Format("2006-01-02T15:04:05.000000")
	}
	if len(v.disks) > 0 && v.disks[0].Boot {
		view["image"] = ""
	}
	attached := []object{}
	for _, volume := range s.volumesOf(v) {
		attached = append(attached, object{"id": volume.ID, "delete_on_termination": !volume.keep})
	}
	view["os-extended-volumes:volumes_attached"] = attached
	var groups []object
	for range v.ports { // once for each port
		for _, group := range v.groups {
			groups = append(groups, object{"name": group})
		}
	}
	if groups != nil {
		view["security_groups"] = groups
	}
	// A listing reads faults from one database, and a server that was never scheduled is in another.
	if v.status == "ERROR" && v.fault != "" && !(inListing && v.fault == noValidHost) {
		view["fault"] = object{"code": 500, "message": v.fault, "created": view["updated"]}
	}
	return s.omit(view)
}

func (s *Sim) omit(view object) object {
	for _, name := range s.omitted {
		delete(view, name)
	}
	return view
}

func (v *server) addresses() object {
	addresses := object{}
	entry := func(address, kind string) object {
		return object{"version": 4, "addr": address, "OS-EXT-IPS:type": kind, "OS-EXT-IPS-MAC:mac_addr": "fa:16:3e:82:1e:18"}
	}
	for _, p := range v.ports {
		entries, _ := addresses[p.network.name].([]object)
		entries = append(entries, entry(p.address.String(), "fixed"))
		if p.shownFloating.IsValid() {
			entries = append(entries, entry(p.shownFloating.String(), "floating"))
		}
		addresses[p.network.name] = entries
	}
	return addresses
}
