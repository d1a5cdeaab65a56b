"""Members for hire: the seats that this server's members hold on other committees."""
