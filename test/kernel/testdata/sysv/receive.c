/* receive KEY LAST: writes what msgrcv gives it, as send reads it, until it has
 * had a message of type LAST. It knows nothing of Barge. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/msg.h>

int main(int argc, char **argv) {
	struct { long type; char text[8192]; } message;
	int queue = argc == 3 ? msgget((key_t)strtol(argv[1], NULL, 0), 0666 | IPC_CREAT) : -1;

	do {
		long length = msgrcv(queue, &message, sizeof message.text, 0, 0);
		if (length < 0) {
			perror("receive");
			return 1;
		}
		fwrite(&message.type, sizeof(long), 1, stdout);
		fwrite(&length, sizeof(long), 1, stdout);
		fwrite(message.text, 1, length, stdout);
		fflush(stdout);
	} while (message.type != atol(argv[2]));
	return 0;
}
