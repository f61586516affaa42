/* What must hold of ipc/'s decoders for any input; see properties.h. */
#pragma once

#include "base/buffer.h"

enum ipc_decoder {
    DECODER_REQUEST,
    DECODER_REPLY,
    DECODER_COMMAND,
    DECODER_REPORT,
    DECODER_COUNT,
};

/*
 * The input is an enum ipc_decoder in one byte, then a message. A message that decodes has its
 * fields in range, does not decode with a byte less or more, and survives being encoded again.
 */
bool property_ipc_message(struct text input);
/*
 * Appends a valid input for that. The encoders make them, so they follow any change of format.
 * Every type of message is among the first IPC_SAMPLES.
 */
#define IPC_SAMPLES (DECODER_COUNT * 32)
void ipc_sample(size_t index, struct buffer *out);

/* The input is a datagram. The channel delivers just the messages in it, or reports a fault. */
bool property_ipc_datagram(struct text input);
/* The input is a ledger's names. Each has an address of its own, which leads back to the name. */
bool property_ledger_names(struct text input);
