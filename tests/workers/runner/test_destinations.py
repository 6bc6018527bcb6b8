"""Which addresses a set-up may reach. Nothing here opens a connection or looks up a name."""

from ipaddress import ip_address

import pytest

from stackland.destinations import may_reach, parse_destination
from stackland.settings import SettingsError, load_runner_settings

OWN = {ip_address("93.184.216.34"), ip_address("2a01:4f8::1")}


def reaches(addresses, *listed, host="index.example.com", port=443):
    found = [ip_address(address) for address in addresses.split()]
    return may_reach(host, port, found, [parse_destination(item) for item in listed], OWN)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.1", "172.17.0.1", "192.168.1.1", "100.100.100.200"),
        *("169.254.169.254", "168.63.129.16", "192.0.0.192", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
        *("::1", "::", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff02::1", "2001:db8::1", "2001::1"),
        *("::ffff:10.0.0.1", "::127.0.0.1", "64:ff9b::a9fe:a9fe", "64:ff9b:1::1", "2002:7f00:1::"),
        *("93.184.216.34", "::ffff:93.184.216.34", "2a01:4f8::1"),
    ],
)
def test_an_address_that_is_not_public_or_is_the_hosts_own_is_refused(address):
    assert not reaches(address)
    assert not reaches(f"151.101.0.223 {address}")


@pytest.mark.parametrize("address", ["151.101.0.223", "2a04:4e42::223", "64:ff9b::9765:df", "::ffff:1.1.1.1"])
def test_a_public_address_is_allowed(address):
    assert reaches(address)


@pytest.mark.parametrize(
    ("listed", "address", "allowed"),
    [
        ("10.1.0.0/16", "10.1.2.3", True),
        ("10.1.0.0/16", "::ffff:10.1.2.3", True),
        ("10.1.0.0/16", "10.2.0.1", False),
        ("10.1.2.3:443", "10.1.2.3", True),
        ("10.1.2.3:80", "10.1.2.3", False),
        ("fd00::/8", "fd00::1", True),
        ("[fd00::1]:443", "fd00::1", True),
        ("Index.Example.com.", "10.1.2.3", True),
        ("index.example.com:80", "10.1.2.3", False),
        ("example.com", "10.1.2.3", False),
        ("*.example.com", "10.1.2.3", True),
        ("*.ample.com", "10.1.2.3", False),
    ],
)
def test_the_operator_can_list_names_addresses_and_networks(listed, address, allowed):
    assert reaches(address, listed) == allowed


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("files.example.com", True), ("redis", False), ("a.localhost", False), ("db.corp.internal.", False)],
)
def test_a_name_that_only_an_upstream_proxy_can_resolve_must_not_be_a_local_one(host, allowed):
    assert reaches("", host=host) == allowed


@pytest.mark.parametrize(
    "item", ["https://index.example.com", "10.0.0.0/33", "host:0", "host:x", "*", "10.1"]
)
def test_a_bad_entry_is_named_by_its_position(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STACKLAND_RUNNER_SETUP_HOSTS", f"10.0.0.0/8, {item}")

    with pytest.raises(SettingsError, match="STACKLAND_RUNNER_SETUP_HOSTS: entry 2 of 2 must be a host"):
        load_runner_settings()
