# Makes docker.service start at boot. Its socket alone is not enough: nothing would open the socket after a reboot.
systemctl enable docker.service
# A unit that only its socket starts may name no target to start with.
[ "$(systemctl is-enabled docker.service)" = enabled ] || systemctl add-wants multi-user.target docker.service
