"""Which addresses a claims file may make this machine connect to."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# Ranges that some Python releases call global, and that reach this network or wrap an address in it.
_NOT_PUBLIC = [
    ip_network(network) for network in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")
]
_GLOBAL_UNICAST, _NAT64 = ip_network("2000::/3"), ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    found = ip_address(address)
    if isinstance(found, IPv6Address):
        if found.ipv4_mapped is not None or found in _NAT64:
            return is_public(str(IPv4Address(found.packed[-4:])))
        if found not in _GLOBAL_UNICAST:
            return False
    return found.is_global and not found.is_multicast and not any(found in network for network in _NOT_PUBLIC)
