/** The frame around every page. It shows what the address names. */
import { lazy, type ReactNode, useCallback, useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { useAccount } from "../data/account.js";
import { useConnection } from "../data/news.js";
import { type Place, usePlace } from "../data/place.js";
import { useStored } from "../data/stored.js";
import { useAttention, useNotifications } from "../home/attention.js";
import { Home } from "../home/home.js";
import { SessionPage } from "../session/page.js";
import { Button } from "../ui/button.js";
import { Dialogs } from "../ui/dialog.js";
import { Part } from "../ui/states.js";
import { Toasts } from "../ui/toast.js";
import { FrameContext } from "./bar.js";
import { PAGES } from "./pages.js";
import { useShortcuts } from "./shortcuts.js";
import { Sidebar } from "./sidebar.js";

const Compare = lazy(() => import("../review/compare.js"));

function pageAt(place: Place): ReactNode {
  if (place.session) return <SessionPage id={place.session} place={place} />;
  if (place.view === "compare") return <Compare ids={place.sessions?.split("\n") ?? []} />;
  const Page = PAGES.find(({ view }) => view === place.view)?.Page ?? Home;
  return <Page />;
}

export function Frame({ signOut }: { signOut: () => unknown }): ReactNode {
  const place = usePlace();
  const isOnline = useConnection(JSON.stringify([location.pathname, useAccount().me]));
  const attention = useAttention();
  useNotifications(attention);
  const main = useRef<HTMLElement>(null);
  const [isWide, changeWide] = useStored<boolean>("without sidebar", false);
  const toggleSidebar = (): void => changeWide((now) => !now);
  // The search is in the sidebar.
  const showSidebar = useCallback(() => flushSync(() => changeWide(() => false)), [changeWide]);
  useShortcuts(place, main, showSidebar);
  // On a phone the sidebar covers the page, until the user goes somewhere.
  const [menuAt, setMenuAt] = useState<Place>();
  const isMenuOpen = menuAt === place;
  useEffect(() => {
    if (document.activeElement === document.body) main.current?.focus();
  }, []);

  return (
    <FrameContext value={{ waiting: attention.count, openMenu: () => setMenuAt(place), isWide, toggleSidebar }}>
      <div className="frame" data-menu={isMenuOpen} data-wide={isWide}>
        <Sidebar place={place} attention={attention} signOut={signOut} close={() => setMenuAt(undefined)}>
          <Button className="skip" action={() => main.current?.focus()}>
            Skip to the content
          </Button>
        </Sidebar>
        <main ref={main} tabIndex={-1}>
          {!isOnline && (
            <p className="banner" role="alert">
              The gateway does not answer. Trying again…
            </p>
          )}
          <Part key={place.session ?? place.view}>{pageAt(place)}</Part>
        </main>
      </div>
      <Dialogs />
      <Toasts />
    </FrameContext>
  );
}
