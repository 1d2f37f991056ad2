/* Holds what the root zone sends to a card while its driver restarts. Both do nothing if the interface has a
 * queueing discipline of the operator's or Linux lacks sch_plug: packets are then lost, as on a loose cable.
 */
#pragma once

/* `space` is the network namespace with the other end of that interface. */
void plug_hold(const char *space);
void plug_release(const char *space);
