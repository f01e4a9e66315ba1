import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** Curator's mutex on a server and a path: one command a line, one answer a line, until the end of input. */
public class Mutex {
    public static void main(String[] args) throws Exception {
        try (CuratorFramework curator = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100))) {
            curator.start();
            curator.blockUntilConnected(60, TimeUnit.SECONDS);
            InterProcessMutex mutex = new InterProcessMutex(curator, args[1]);
            BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
            for (String command; (command = commands.readLine()) != null; ) {
                if (command.equals("release")) {
                    mutex.release();
                    System.out.println("released");
                } else {
                    boolean held = mutex.acquire(command.equals("try") ? 0 : 60, TimeUnit.SECONDS);
                    System.out.println(held ? "held" : "busy");
                }
            }
        }
    }
}
